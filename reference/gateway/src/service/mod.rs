//! The MCP handler of one token: lists the tools, and takes a call from its arguments to its result.

mod large;
mod sessions;

use std::sync::Arc;

use hyper::http::request::Parts;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorData,
    Implementation, JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{RoleServer, ServerHandler};
use serde_json::json;
use tokio::sync::watch;

pub use self::large::LargeArguments;
pub use self::sessions::{MAX_SESSIONS_PER_TOKEN, Sessions};
use crate::audit::Audit;
use crate::failure::{Failure, Kind};
use crate::fleet::{Fleet, Progress, Reply, Ticket};
use crate::token::Token;
use crate::tools::{Exec, Summary, schema};

#[derive(Clone)]
pub struct Router {
    pub token: Arc<Token>,
    pub sessions: Arc<Sessions>,
    pub fleet: Arc<Fleet>,
    pub audit: Arc<Audit>,
}

impl Router {
    fn list_servers(&self) -> CallToolResult {
        let machines = self.token.servers.iter().filter_map(|id| self.fleet.get(*id));
        let (rows, lines): (Vec<_>, Vec<_>) = machines
            .map(|machine| {
                let id = machine.id;
                let name = &machine.server.name;
                let row =
                    json!({"server_id": id, "name": name, "connected": machine.is_connected()});
                (row, format!("server_id {id}: {name}"))
            })
            .unzip();
        let text = if lines.is_empty() { "no servers".into() } else { lines.join("\n") };
        let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
        result.structured_content = Some(json!({"servers": rows}));
        result
    }

    async fn exec(&self, arguments: JsonObject, context: &RequestContext<RoleServer>) -> Reply {
        let summary = Summary::of(&arguments);
        let record = self.audit.call(&self.token.name, &summary);
        let admitted = tokio::select! {
            biased;
            () = self.abandoned(context) => Err(Kind::Cancelled.because("the caller gave up")),
            admitted = self.admit(arguments, &summary) => admitted,
        };
        let (exec, ticket) = match admitted {
            Ok(admitted) => admitted,
            Err(failure) => {
                record.refused(&summary, self.audit_code(&failure, &summary)).await;
                return Reply::Failure(failure);
            }
        };
        if let Err(error) = record.starting(&summary).await {
            let reason = format!("the audit log cannot be written: {error}");
            return Reply::Failure(Kind::AuditFailed.because(reason));
        }
        let (progress, updates) = watch::channel(None);
        let reply = tokio::select! {
            biased;
            reply = ticket.send(exec, progress, self.abandoned(context)) => reply,
            never = forward_progress(updates, context) => match never {},
        };
        record.ended(&reply).await;
        reply
    }

    async fn admit(
        &self,
        arguments: JsonObject,
        summary: &Summary,
    ) -> Result<(Exec, Ticket<'_>), Failure> {
        let exec = Exec::new(arguments, summary)?;
        let id = exec.server_id;
        let Some(machine) = self.fleet.get(id).filter(|_| self.token.servers.contains(&id)) else {
            return Err(Kind::UnknownServer.because(format!(
                "server_id {id} is unknown, or forbidden to this token; list_servers shows the ids"
            )));
        };
        Ok((exec, machine.reserve().await?))
    }

    /// The operator may know what the caller may not: that a refused id exists.
    fn audit_code(&self, failure: &Failure, summary: &Summary) -> &'static str {
        let exists = summary.server_id.as_ref().is_ok_and(|id| self.fleet.get(*id).is_some());
        match failure.kind {
            Kind::UnknownServer if exists => "forbidden_server",
            kind => kind.code(),
        }
    }

    /// Ends when the caller cancels, disconnects (from 2026-07-28) or deletes its session.
    async fn abandoned(&self, context: &RequestContext<RoleServer>) {
        let has_session = context.protocol_version().is_none_or(|version| version.has_initialize());
        let request = context.extensions.get::<Parts>().filter(|_| has_session);
        match request.and_then(|request| Sessions::id_in(&request.headers)) {
            Some(id) => drop(context.ct.run_until_cancelled(self.sessions.ended(&id)).await),
            None => context.ct.cancelled().await,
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
        match &*call.name {
            "list_servers" => Ok(self.list_servers().into()),
            // Listed without the dot, which several hosts reject.
            "exec" | "server.exec" => {
                let large = context.extensions.get().and_then(LargeArguments::take_from);
                match self.exec(large.or(call.arguments).unwrap_or_default(), &context).await {
                    Reply::Result(result) => Ok(result.into()),
                    Reply::Error(error) => Err(error),
                    Reply::Failure(failure) => Ok(CallToolResult::from(failure).into()),
                }
            }
            name => Err(ErrorData::invalid_params(format!("unknown tool {name:?}"), None)),
        }
    }
}
