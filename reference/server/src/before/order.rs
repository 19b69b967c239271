//! A service starts after those that it follows, and at shutdown it stops after its followers.

use tokio_util::sync::CancellationToken;
use tracing::error;

use super::service::Service;
use super::status::Status;
use crate::job::News;

/// Returns when all of its predecessors are ready at once.
pub async fn turn_to_start(service: &Service) {
    let (site, config) = (&service.site, service.config());
    let is_unready = |index: &&usize| !site.entries[**index].1.borrow().is_ready;
    while let Some(&index) = config.place.predecessors.iter().find(is_unready) {
        let name = &site.entries[index].0.place.id;
        service.update(|it| it.trouble = Some(format!("it waits for {name}")));
        if !site.until(index, Status::is_settled).await.is_ready {
            error!(
                command = config.command.0,
                name, "before command waits for one that is not ready"
            );
            service.tell(
                News::Order,
                &format!("has not started, since it follows {name}, which is not ready"),
            );
            service.update(|it| it.is_given_up = true);
            site.until(index, |it| it.is_ready).await;
            site.notices.withdraw((News::Order, service.index));
        }
        service.update(|it| it.trouble = None);
    }
}

pub async fn turn_to_stop(service: &Service, stop: &CancellationToken) {
    stop.cancelled().await;
    let site = &service.site;
    for (index, (other, _)) in site.entries.iter().enumerate() {
        if site.shutdown.is_cancelled() && other.place.stage < service.config().place.stage {
            site.until(index, Status::is_over).await;
        }
    }
}
