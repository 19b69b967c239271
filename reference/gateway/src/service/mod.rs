//! The MCP handler of one token: lists the tools, and takes a call from its arguments to its result.

mod caller;
mod listing;

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ErrorData, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{RoleServer, ServerHandler};
use tokio::sync::watch;

pub use self::caller::Caller;
use crate::audit::Audit;
use crate::failure::{Failure, Kind};
use crate::fleet::{Fleet, Machine, Progress, Reply};
use crate::server_id::ServerId;
use crate::token::Token;
use crate::tools::{Exec, Summary, schema};

#[derive(Clone)]
pub struct Router {
    /// A reload may change it.
    pub token: watch::Receiver<Arc<Token>>,
    pub fleet: Arc<Fleet>,
    pub audit: Arc<Audit>,
}

impl Router {
    fn machines(&self) -> Vec<Arc<Machine>> {
        self.token.borrow().servers.iter().filter_map(|id| self.fleet.get(*id)).collect()
    }

    async fn exec(&self, caller: &Caller, context: &RequestContext<RoleServer>) -> Reply {
        let arguments = caller.take_arguments();
        let summary = Summary::of(&arguments);
        let record = self.audit.call(&self.token.borrow().name, &caller.address, &summary);
        let refuse = async |failure| {
            record.refused(&summary, self.audit_code(&failure, &summary)).await;
            Reply::Failure(failure)
        };
        let (exec, machine) = match Exec::new(arguments, &summary).and_then(|it| self.route(it)) {
            Ok(routed) => routed,
            Err(failure) => return refuse(failure).await,
        };
        let reserved = tokio::select! {
            biased;
            failure = self.abandoned(machine.id, context) => Err(failure),
            reserved = machine.reserve() => reserved,
        };
        let ticket = match reserved {
            Ok(ticket) => ticket,
            Err(failure) => return refuse(failure).await,
        };
        if let Err(error) = record.starting(&summary).await {
            let reason = format!("the audit log cannot be written: {error}");
            return Reply::Failure(Kind::AuditFailed.because(reason));
        }
        let (progress, updates) = watch::channel(None);
        let reply = tokio::select! {
            biased;
            reply = ticket.send(exec, progress, self.abandoned(machine.id, context)) => reply,
            never = forward_progress(updates, context) => match never {},
        };
        record.ended(&reply).await;
        reply
    }

    fn route(&self, exec: Exec) -> Result<(Exec, Arc<Machine>), Failure> {
        let id = exec.server_id;
        match self.fleet.get(id).filter(|_| self.token.borrow().servers.contains(&id)) {
            Some(machine) => Ok((exec, machine)),
            None => Err(Kind::UnknownServer.because(format!(
                "server_id {id} is unknown, or forbidden to this token; list_servers shows the ids"
            ))),
        }
    }

    /// The operator may know what the caller may not: that a refused id exists.
    fn audit_code(&self, failure: &Failure, summary: &Summary) -> &'static str {
        let exists = summary.server_id.as_ref().is_ok_and(|id| self.fleet.get(*id).is_some());
        match failure.kind {
            Kind::UnknownServer if exists => "forbidden_server",
            kind => kind.code(),
        }
    }

    /// Ends when the caller gives up, or may no longer use the server.
    async fn abandoned(&self, id: ServerId, context: &RequestContext<RoleServer>) -> Failure {
        let mut token = self.token.clone();
        tokio::select! {
            () = context.ct.cancelled() => Kind::Cancelled.because("the caller gave up"),
            true = async { token.wait_for(|token| !token.servers.contains(&id)).await.is_ok() } => {
                Kind::Revoked.because(format!("this token may no longer use server {id}"))
            }
        }
    }
}

/// Passes on the latest progress under the caller's token. A slow caller misses some, and holds
/// up nothing. It is dropped before the result is sent.
async fn forward_progress(
    mut updates: watch::Receiver<Progress>,
    context: &RequestContext<RoleServer>,
) -> std::convert::Infallible {
    if let Some(token) = context.meta.get_progress_token() {
        while updates.changed().await.is_ok() {
            let latest = updates.borrow_and_update().clone();
            if let Some(mut progress) = latest {
                progress.progress_token = token.clone();
                let _ = context.peer.notify_progress(progress).await;
            }
        }
    }
    std::future::pending().await
}

impl ServerHandler for Router {
    fn get_info(&self) -> ServerConfig {
        let gateway = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(gateway)
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(vec![schema::exec(), schema::list_servers()]))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let _delays_exit = self.fleet.keep_running();
        let caller =
            Caller::of(&context).ok_or_else(|| ErrorData::internal_error("no caller", None))?;
        // Nezha's names are served but not listed, since several hosts reject a dot.
        match &*call.name {
            "list_servers" => Ok(listing::list_servers(&self.machines()).into()),
            "server.list" => {
                Ok(listing::as_nezha(&self.machines(), &caller.take_arguments()).await.into())
            }
            "exec" | "server.exec" => match self.exec(caller, &context).await {
                Reply::Result(result) => Ok(result.into()),
                Reply::Error(error) => Err(error),
                Reply::Failure(failure) => Ok(CallToolResult::from(failure).into()),
            },
            name => Err(ErrorData::invalid_params(format!("unknown tool \"{name:.80}\""), None)),
        }
    }
}
