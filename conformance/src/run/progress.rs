//! Shows how far a run has got: a bar on a terminal, and in a pipe a line as each area ends.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::base::console::Console;
use crate::base::sync::lock;
use crate::contract::area_of;

pub struct Progress {
    bar: ProgressBar,
    started: Instant,
    /// How many checks of each area are still to end.
    left: Mutex<HashMap<String, usize>>,
    planned: usize,
}

impl Progress {
    pub fn start<'a>(ids: impl Iterator<Item = &'a str>) -> Self {
        let mut left = HashMap::new();
        for id in ids {
            *left.entry(area_of(id).to_owned()).or_default() += 1;
        }
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed} {wide_msg}");
        let planned = left.values().sum();
        let bar = ProgressBar::new(planned as u64).with_style(style.expect("a valid template"));
        // indicatif's own ticker panics if it gets no thread.
        let ticking = bar.clone();
        let _ = std::thread::Builder::new().spawn(move || {
            while !ticking.is_finished() && !ticking.is_hidden() {
                ticking.tick();
                std::thread::sleep(Duration::from_millis(250));
            }
        });
        Self { bar, started: Instant::now(), left: Mutex::new(left), planned }
    }

    pub fn during<T>(&self, id: &str, was_planned: bool, work: impl FnOnce() -> T) -> T {
        self.bar.inc_length((!was_planned).into());
        self.bar.set_message(id.to_owned());
        let done = work();
        self.bar.inc(1);
        done
    }

    /// Notes that a check's first trial is in hand.
    pub fn count(&self, id: &str) {
        let area = area_of(id);
        let mut left = lock(&self.left);
        left.entry(area.into()).and_modify(|count| *count -= 1);
        if left.get(area) == Some(&0) && self.bar.is_hidden() {
            let all = self.planned;
            let (tried, seconds) =
                (all - left.values().sum::<usize>(), self.started.elapsed().as_secs());
            Console::Stderr.print(&format!("[{tried}/{all}, {seconds} s] {area} is done\n"));
        }
    }

    pub fn finish(self) {
        self.bar.finish_and_clear();
    }
}
