//! The MCP handler: lists the tools, and hands each call to `calls` or `jobs`.

mod calls;
mod jobs;

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ErrorData, Implementation, JsonObject,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{RoleServer, ServerHandler};
use shellproof_common::exec::refusal_as_disabled;
use shellproof_config::{Config, ToolName};

pub use self::calls::Shell;
use crate::tools::{Dialect, JobRequest, Request, result};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

type Caller = RequestContext<RoleServer>;

impl Shell {
    /// An `Err` is a refusal: nothing ran, or nobody waits for the result.
    async fn call(
        &self,
        tool: ToolName,
        arguments: JsonObject,
        caller: &Caller,
    ) -> anyhow::Result<CallToolResult> {
        if self.config.disable_command_execute {
            return Ok(refusal_as_disabled());
        }
        let dialect = match tool {
            ToolName::Exec => Dialect::Exec,
            ToolName::RunCommand => Dialect::RunCommand,
            ToolName::Job => return self.attend(JobRequest::parse(arguments)?, caller).await,
        };
        self.run(Request::parse(dialect, arguments, &self.config)?, caller).await
    }
}

impl ServerHandler for Shell {
    fn get_info(&self) -> ServerConfig {
        let Config { name, title, version, .. } = &self.config;
        let mut server = Implementation::new(
            name.as_deref().unwrap_or(env!("CARGO_PKG_NAME")),
            version.as_deref().unwrap_or(env!("CARGO_PKG_VERSION")),
        );
        server.title.clone_from(title);
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        // A command that lacks a variable may do the wrong thing and still succeed.
        info.instructions = self.withheld.all();
        info.with_server_info(server)
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _caller: Caller,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        caller: Caller,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = self.config.tool_named(&call.name) else {
            return Err(ErrorData::invalid_params(format!("unknown tool {:.80}", call.name), None));
        };
        // Boxed, since rmcp and tokio copy this future several times.
        let call = Box::pin(self.call(tool, call.arguments.unwrap_or_default(), &caller));
        // rmcp sends no reply for a handler that panics.
        let outcome = with_progress(AssertUnwindSafe(call).catch_unwind(), &caller).await;
        let outcome = outcome.map_err(|_| ErrorData::internal_error("the call panicked", None))?;
        let mut result = outcome.unwrap_or_else(|refusal| result::refused(&refusal));
        result.structured_content.take_if(|_| !self.config.structured_results());
        Ok(result.into())
    }
}

/// Keeps a host waiting through a long call. Each notification is written before `call` may
/// finish, so none can follow the result.
async fn with_progress<F: Future>(call: F, caller: &Caller) -> F::Output {
    let mut call = std::pin::pin!(call);
    let Some(token) = caller.meta.get_progress_token() else {
        return call.await;
    };
    let mut seconds = 0;
    loop {
        if let Ok(outcome) = tokio::time::timeout(PROGRESS_INTERVAL, &mut call).await {
            return outcome;
        }
        seconds += 1;
        let progress = ProgressNotificationParam::new(token.clone(), f64::from(seconds));
        let progress = progress.with_message(format!("running for {seconds} s"));
        let _ = caller.peer.notify_progress(progress).await;
    }
}
