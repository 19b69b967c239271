//! A job with no process of its own. It stands for a series of others, which share its output.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{Ending, Job, Transcript};
use crate::process::lock;

impl Job {
    /// It ends when `life` does, which must heed the token.
    pub fn series<F: Future<Output = Ending> + Send + 'static>(
        output: Transcript,
        shutdown: &CancellationToken,
        life: impl FnOnce(CancellationToken) -> F,
    ) -> Arc<Self> {
        let job = Arc::new(Self::new(output, Duration::MAX, None, shutdown));
        let (series, life) = (job.clone(), life(job.stop.clone()));
        tokio::spawn(async move {
            let _ended = series.ended.drop_guard_ref();
            let ending = life.await;
            *lock(&series.ending) = Ending { duration: series.started.elapsed(), ..ending };
        });
        job
    }
}
