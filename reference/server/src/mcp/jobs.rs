//! Takes a call of `job` from its request to its result.

use anyhow::{Context, bail, ensure};
use rmcp::model::CallToolResult;
use shellproof_common::exec::MAX_CALLS_IN_FLIGHT;

use super::{Caller, Shell};
use crate::job::Entry;
use crate::tools::outcome::Outcome;
use crate::tools::{JobRequest, result};

impl Shell {
    pub(super) async fn attend(
        &self,
        request: JobRequest,
        caller: &Caller,
    ) -> anyhow::Result<CallToolResult> {
        ensure!(!caller.ct.is_cancelled(), "cancelled");
        let Some(id) = &request.id else {
            let all: Vec<_> = self.services.list().chain(self.jobs.list()).collect();
            return Ok(result::list(&all, self.news(None, false)));
        };
        let service = self.services.named(id);
        let mut entry =
            service.map_or_else(|| self.jobs.get(id), |it| Ok(it.entry())).context("id")?;
        let seat = (!request.wait.limit.is_zero()).then(|| self.seats.try_acquire()).transpose();
        let Ok(_seat) = seat else {
            bail!("too many calls wait for jobs (the limit is {MAX_CALLS_IN_FLIGHT})");
        };
        act_on(&entry, &request).await?;
        if request.restart {
            let service =
                service.context("restart: only a service from the config can be restarted")?;
            service.restart().await;
            self.while_wanted(caller, service.settled()).await;
            entry = service.entry();
        }
        // Output is taken only after this, so a cancelled call loses none.
        let waited = self.wait(&entry.job, Some(&request.wait), caller).await;
        let until = waited.context("the server is shutting down; the job was stopped")?;
        let entry = service.map_or(entry, |it| it.entry());
        let mut outcome = Outcome::of_job(&entry).await;
        outcome.until = until;
        let news = self.news(None, outcome.has_failed());
        Ok(outcome.into_result(&self.config.connect, news))
    }
}

async fn act_on(Entry { job, .. }: &Entry, request: &JobRequest) -> anyhow::Result<()> {
    if !request.input.is_empty() {
        job.write(&request.input).context("input")?;
    }
    if let Some(input) = job.input.as_ref().filter(|_| request.eof) {
        input.close();
    }
    if request.stop {
        job.stop().await;
    }
    Ok(())
}
