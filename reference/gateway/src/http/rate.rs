//! A token's rate limit.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use hyper::StatusCode;
use tokio::time::Instant;

use super::response::Refusal;
use crate::token::RateLimit;

type Bucket = RateLimiter<NotKeyed, InMemoryState, Since, NoOpMiddleware<Duration>>;

pub struct Limiter {
    /// Each with its limit in words.
    buckets: Vec<(Bucket, String)>,
}

/// The runtime's clock, like that of every other limit.
struct Since(Instant);

impl Clock for Since {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}

impl Limiter {
    pub fn new(limit: RateLimit) -> Self {
        let quotas = [
            limit.per_second.map(|count| (Quota::per_second(count), format!("{count} a second"))),
            limit.per_minute.map(|count| (Quota::per_minute(count), format!("{count} a minute"))),
        ];
        let bucket =
            |(quota, words)| (Bucket::direct_with_clock(quota, Since(Instant::now())), words);
        Self { buckets: quotas.into_iter().flatten().map(bucket).collect() }
    }

    pub fn admit(&self, requests: usize) -> Result<(), Refusal> {
        let Some(requests) = NonZeroU32::new(requests as u32) else { return Ok(()) };
        for (bucket, limit) in &self.buckets {
            let refusal = |advice: &str| {
                let reason = format!("rate_limited: this token's limit is {limit}; {advice}");
                Refusal::new(StatusCode::TOO_MANY_REQUESTS, reason)
            };
            if let Err(denied) = bucket.check_n(requests).map_err(|_| refusal("split the batch"))? {
                let wait = denied.wait_time_from(bucket.clock().now());
                return Err(refusal("try again later").retry_after(wait));
            }
        }
        Ok(())
    }
}
