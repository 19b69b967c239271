//! Services: the config's `before` commands. Each is a job whose policy starts one run after another.

mod budget;
mod network;
mod order;
mod roster;
mod run;
mod service;
mod status;

use std::sync::Arc;

use shellproof_config::{Healthcheck, Restart, Test};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, error, info, warn};

use self::budget::Budget;
pub use self::roster::Services;
use self::run::{Run, run_once, until_it_passes};
use self::service::{Service, in_words};
use self::status::{State, Status};
use crate::job::{Cause, Ending, Job, News};
use crate::process::Exit;

/// Starts it with a full budget.
fn begin(service: &Service) -> Arc<Job> {
    let starts = service.status().starts;
    service.update(|it| *it = Status { starts, ..Status::default() });
    Job::series(service.output.clone(), &service.site.shutdown, |stop| {
        if let Some(check) = service.config().healthcheck.clone() {
            tokio::spawn(keep_deadlines(service.clone(), check, starts, stop.clone()));
        }
        let service = service.clone();
        async move {
            let (state, ending) = supervise(&service, &stop).await;
            let is_still_checked =
                service.config().healthcheck.is_some() && state != State::Stopped;
            service.update(|it| {
                it.state = state;
                it.is_given_up |= !is_still_checked;
            });
            ending
        }
    })
}

/// Runs it until it exits 0, is stopped, or has spent its budget.
async fn supervise(service: &Service, stop: &CancellationToken) -> (State, Ending) {
    let config = service.config();
    let command = config.command.0.as_str();
    let mut budget = config.restart.filter(Restart::allows_a_restart).map(Budget::new);
    loop {
        stop.run_until_cancelled(order::turn_to_start(service)).await;
        let attempt = budget.as_ref().map_or(0, |budget| budget.failures) + 1;
        let (Run { mut ending, was_ready, sickness }, error) = match run_once(service, stop).await {
            Ok(run) => (run, None),
            Err(error) => (Run::default(), Some(error)),
        };
        let failure = match (sickness, ending.exit) {
            _ if stop.is_cancelled() => {
                service.update(|it| it.trouble = None);
                return (State::Stopped, Ending { cause: Cause::Stop, ..ending });
            }
            (Some(sickness), _) => {
                (ending.cause, ending.exit) = (Cause::OwnExit, None);
                sickness
            }
            (None, Some(Exit::Code(0))) => {
                note_finished(service, was_ready, &ending);
                return (State::Exited, ending);
            }
            (None, Some(exit @ Exit::Code(code))) => {
                error!(command, attempt, code, "before command failed");
                in_words(exit)
            }
            (None, Some(exit @ Exit::Signal(signal))) => {
                if config.stays_dead_after_signal {
                    budget = None;
                    info!(command, signal, "before command was killed");
                } else {
                    error!(command, attempt, signal, "before command was killed");
                }
                in_words(exit)
            }
            (None, None) => {
                let error = error.map_or("no exit status".into(), |error| error.to_string());
                error!(command, attempt, %error, "before command could not start");
                error
            }
        };
        service.update(|it| {
            it.trouble = Some(format!("its last run ended with {failure}"));
            it.is_given_up |= was_ready || config.healthcheck.is_none();
        });
        let Some(delay) = budget.as_mut().and_then(|budget| budget.spend(ending.duration)) else {
            if budget.is_some() {
                error!(command, attempts = attempt, "restart budget exhausted");
            }
            service
                .tell(News::Run, &format!("has ended with {failure}, and will not be restarted"));
            return (State::Failed, ending);
        };
        if was_ready {
            service.tell(
                News::Run,
                &format!("has ended with {failure}, and is restarted after {delay:?}"),
            );
        }
        service.update(|it| it.state = State::Restarting);
        debug!(command, ?delay, "restarting before command");
        stop.run_until_cancelled(sleep(delay)).await;
    }
}

fn note_finished(service: &Service, was_ready: bool, ending: &Ending) {
    let command = service.config().command.0.as_str();
    if ending.sweep.others_ended > 0 {
        let what = "has exited, so its background jobs were killed; run it in the foreground";
        warn!(command, "before command {what}");
        service.tell(News::Run, what);
    }
    info!(command, "before command finished");
    service.update(|it| (it.is_ready, it.trouble) = (was_ready, None));
}

/// Gives it `timeout` to get ready from its first start, and again whenever it ceases to be.
async fn keep_deadlines(
    service: Service,
    check: Healthcheck,
    mut starts: u64,
    stop: CancellationToken,
) {
    let mut is_awaited = true;
    let keep = async {
        loop {
            service.until(|it| it.starts > starts).await;
            is_awaited = true;
            await_health(&service, &check).await;
            is_awaited = false;
            starts = service.until(|it| it.is_ready).await.starts;
        }
    };
    stop.run_until_cancelled(keep).await;
    if is_awaited {
        error!(tcp = check.address(), "healthcheck cancelled");
    }
}

/// An open port proves nothing of a command that has failed.
async fn await_health(service: &Service, check: &Healthcheck) {
    let tcp = check.address();
    let at = tcp.map_or(String::new(), |address| format!(" at {address}"));
    let gets_ready = async {
        let status = service.until(|it| it.is_ready || it.is_over()).await;
        match (status.state, &check.test) {
            _ if status.is_ready => {}
            // It may have left the port to a daemon.
            (State::Exited, _) => {
                until_it_passes(service, check).await;
                info!(tcp, "healthcheck passed");
                service.note_ready();
            }
            (State::Failed, Test::Tcp(_)) => {
                until_it_passes(service, check).await;
                error!(
                    tcp,
                    "healthcheck failed: the command has failed, and another process holds its port"
                );
                service.tell(
                    News::Health,
                    &format!("is not what answers{at}: another process holds that port"),
                );
            }
            // The caller is about to cancel this wait.
            (State::Stopped, _) => std::future::pending().await,
            _ => {}
        }
    };
    if timeout(check.timeout, gets_ready).await.is_err() {
        error!(tcp, timeout = ?check.timeout, "healthcheck timed out");
        let why = service.status().trouble.map_or(String::new(), |trouble| format!(": {trouble}"));
        service.tell(News::Health, &format!("was not ready{at} within {:?}{why}", check.timeout));
    }
    service.update(|it| it.is_given_up = !it.is_ready);
}
