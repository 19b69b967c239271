//! One run of a service: start it, see it get ready, and go on checking it.

use std::future::pending;
use std::io;
use std::time::Duration;

use shellproof_config::Healthcheck;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, error, info, warn};

use super::service::Service;
use super::{network, order};
use crate::job::{Ending, News};

/// The longest that a start waits to learn whether its port is taken.
const FIRST_DIAL: Duration = Duration::from_millis(250);
/// How long a command whose port was taken gets to fail of that, before it can be ready.
const TIME_TO_FAIL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Run {
    pub ending: Ending,
    pub was_ready: bool,
    /// Why we ended it, if that was for its health.
    pub sickness: Option<String>,
}

pub async fn run_once(service: &Service, stop: &CancellationToken) -> io::Result<Run> {
    let check = service.config().healthcheck.as_ref();
    let mut taken = None;
    if let Some(address) = check.and_then(Healthcheck::address) {
        let dialled = timeout(FIRST_DIAL, network::connect(address)).await;
        taken = matches!(dialled, Ok(Ok(_))).then_some(address);
    }
    if stop.is_cancelled() {
        return Ok(Run::default());
    }
    service.update(|it| it.starts += 1);
    let job = service.start_run()?;
    if check.is_none() {
        service.note_ready();
    }
    let mut run = Run::default();
    let attend = async {
        let checking = async { Some(watch_health(service, check?, taken).await) };
        tokio::select! {
            biased;
            () = job.is_ending.cancelled() => {}
            Some(Some(sickness)) = stop.run_until_cancelled(checking) => run.sickness = Some(sickness),
        }
        service.update(|it| run.was_ready = std::mem::take(&mut it.is_ready));
        if let Some(sickness) = &run.sickness {
            error!(command = service.config().command.0, sickness, "before command is unhealthy");
            service.tell(News::Run, &format!("is being stopped after {sickness}"));
            job.stop().await;
        }
        job.ended().await;
    };
    let stop_in_turn = async {
        order::turn_to_stop(service, stop).await;
        job.stop().await;
        pending().await
    };
    tokio::select! {
        () = attend => {}
        () = stop_in_turn => {}
    }
    Ok(Run { ending: job.ended().await, ..run })
}

/// Returns only if the service, once ready, fails too many checks in a row.
async fn watch_health(service: &Service, check: &Healthcheck, taken: Option<&str>) -> String {
    if taken.is_some() {
        sleep(TIME_TO_FAIL).await;
    }
    until_it_passes(service, check).await;
    if let Some(tcp) = taken {
        warn!(tcp, "healthcheck proves nothing: the port was open before the command started");
        let doubt = format!("may not be what answers at {tcp}, which was open before it started");
        service.tell(News::Health, &doubt);
    } else {
        info!(tcp = check.address(), "healthcheck passed");
        if service.status().is_given_up {
            service.tell(News::Health, "is ready now");
        }
    }
    service.note_ready();
    let Some(allowed) = check.failures else { return pending().await };
    let mut failures = 0;
    loop {
        sleep(check.interval).await;
        match service.check(check).await {
            Ok(()) => failures = 0,
            Err(error) if failures + 1 == allowed => {
                return format!("{allowed} failed healthchecks in a row ({error})");
            }
            Err(error) => {
                debug!(tcp = check.address(), %error, "healthcheck failed; tolerated");
                failures += 1;
            }
        }
    }
}

pub async fn until_it_passes(service: &Service, check: &Healthcheck) {
    while let Err(error) = service.check(check).await {
        debug!(tcp = check.address(), %error, "healthcheck failed; retrying");
        service.update(|it| {
            if !it.is_over() {
                it.trouble = Some(format!("its healthcheck fails: {error}"));
            }
        });
        sleep(check.interval).await;
    }
}
