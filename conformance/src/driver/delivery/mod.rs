//! `--deliver`: sends the probe through the tool itself, to each launch that does not have it.
//!
//! A checksum and the witness say that it has arrived. A reply only explains why it has not.

mod courier;
mod script;

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use shellproof_probe::{PROBE_NAME, UNREACHABLE};

use self::courier::Courier;
use self::script::Parcel;
use super::{Driver, Launcher, Site};
use crate::adapter::{Mapping, Outcome};
use crate::base::console::complain;
use crate::base::interrupt::{interrupted, regardless};
use crate::base::notifier::Notifier;
use crate::base::sync::lock;
use crate::contract::{Checked, timing, undecided};
use crate::witness::{SavedScript, random_word};

/// The lengths of command to try. Linux takes 128 KiB in one argument, and a terminal 4 KiB.
const LENGTHS: [usize; 5] = [100_000, 16_000, 4_000, 2_000, SHORTEST];
const SHORTEST: usize = 900;
const LONGEST_ON_A_TERMINAL: usize = 4_000;

pub struct Delivery {
    /// Where the commands run. It is the same for every launch, so that one copy can serve all.
    folder: String,
    parcels: AtomicUsize,
    /// The length of command that has been seen to work.
    length: OnceLock<usize>,
    /// The latest way of calling the tool, for as long as the folder may exist.
    tool: Mutex<Option<Mapping>>,
}

pub enum Delivered {
    Runs,
    /// With the reply that may say why.
    DoesNotRun(Box<Outcome>),
}

impl Delivery {
    pub fn new() -> io::Result<Self> {
        let folder = format!("/tmp/shellproof-{}", &random_word()?[..16]);
        Ok(Self { folder, parcels: 1.into(), length: OnceLock::new(), tool: Mutex::default() })
    }

    pub fn probe(&self) -> String {
        format!("{}/{PROBE_NAME}", self.folder)
    }

    /// Sees to it that the commands of the launcher's server have the probe, which acts out `proof`.
    ///
    /// A tool that `may_type` gets nothing unless it shows output: a terminal would cut the parts
    /// unseen, and then take no removal.
    pub fn make(
        &self,
        launcher: &mut Launcher,
        driver: &Driver,
        proof: &SavedScript,
        may_type: bool,
    ) -> Checked<Delivered> {
        let mut courier = Courier::new(launcher, driver);
        let looked = courier.run(self.parcel(proof).look())?;
        let said = looked.parts.everything();
        let shows_output = said.contains(script::ABSENT);
        if !shows_output {
            let is_final = looked.is_refusal() || said.contains(UNREACHABLE);
            if has_run(proof, if is_final { Duration::ZERO } else { timing::promptly() }) {
                self.remember(driver);
                return Ok(Delivered::Runs);
            } else if is_final || may_type {
                return Ok(Delivered::DoesNotRun(looked.into()));
            }
        }
        script::require_no_obstacle(&said)?;
        let room = if said.contains(script::TERMINAL) { LONGEST_ON_A_TERMINAL } else { usize::MAX };
        let room = courier.declared_length().unwrap_or(usize::MAX).min(room);
        let longest = room.min(*self.length.get().unwrap_or(&LENGTHS[0])).max(SHORTEST);
        self.remember(driver);
        let delivered = self.send(&mut courier, proof, longest, shows_output);
        // No other launch relies on the folder, and a later one might not take this way of calling.
        if self.length.get().is_none() && !interrupted() && self.remove(&mut courier).is_ok() {
            *lock(&self.tool) = None;
        }
        delivered
    }

    /// In commands of `longest` bytes, or shorter ones until a length is known to work.
    fn send(
        &self,
        courier: &mut Courier,
        proof: &SavedScript,
        mut longest: usize,
        shows_output: bool,
    ) -> Checked<Delivered> {
        // A tool that shows no output may answer before its command has run.
        let lag = if shows_output { Duration::ZERO } else { timing::settle_time() };
        loop {
            let parcel = self.parcel(proof);
            script::require_no_obstacle(&courier.run(parcel.opening())?.parts.everything())?;
            let carried = courier.carry(&parcel, longest, lag);
            // A server that runs a command twice finds no parts the second time.
            if has_run(proof, if carried.is_ok() { timing::timeout_grace() } else { lag }) {
                self.length.get_or_init(|| longest);
                return Ok(Delivered::Runs);
            }
            let failure = match carried {
                Ok(closed) => return Ok(Delivered::DoesNotRun(closed.into())),
                Err(failure) => failure,
            };
            let is_learning = self.length.get().is_none() && !interrupted();
            let Some(shorter) = LENGTHS.into_iter().find(|it| is_learning && *it < longest) else {
                return Err(undecided(format!(
                    "the probe cannot be delivered in commands of {longest} bytes: {failure}\n\
                     hint: install it where the commands run, and name it with --probe PATH"
                )));
            };
            longest = shorter;
            courier.replace_a_spoilt_server();
        }
    }

    fn parcel(&self, proof: &SavedScript) -> Parcel<'_> {
        let number = self.parcels.fetch_add(1, SeqCst);
        Parcel { folder: &self.folder, number, proof: proof.to_string() }
    }

    fn remember(&self, driver: &Driver) {
        *lock(&self.tool) = Some(driver.tool().clone());
    }

    fn remove(&self, courier: &mut Courier) -> Checked {
        let outcome = courier.run(script::removal(&self.folder))?;
        let is_gone = outcome.parts.everything().contains(script::REMOVED);
        if is_gone { Ok(()) } else { Err(undecided(outcome)) }
    }

    /// Through a new launch. A copy that it does not see has gone with its container.
    pub(super) fn take_back(&self, site: &Site) {
        let Some(tool) = lock(&self.tool).take() else { return };
        let remove = || {
            let timeout = tool.nearest_timeout(timing::long_timeout());
            let mut launcher = Launcher::new(site, timeout, Notifier::default())?;
            let driver = Driver::new(tool.clone(), self.folder.clone());
            self.remove(&mut Courier::new(&mut launcher, &driver))
        };
        if let Err(stop) = regardless(remove) {
            complain(&format!("may have left {} where the commands run: {stop}", self.folder));
        }
    }
}

fn has_run(proof: &SavedScript, limit: Duration) -> bool {
    proof.leader_within(limit).is_some_and(|probe| probe.ends_within(timing::promptly()))
}
