//! All that a check may do. Each check has a lab, with its own folder and witness.
//!
//! `commands` runs probes through the tool, and gives the values in `running` and `ran`.
//! `job` asks about a command by its handle. `settings` meets the check's needs, `own` handles a
//! server that is the check's alone, `places` finds directories, and `property` runs cases.
//! `generate` makes commands and histories, and `model` holds a server to what they must give.
//! `elsewhere` is for commands that do not share the folder.

mod call;
mod commands;
mod elsewhere;
pub mod generate;
mod job;
mod model;
mod own;
mod part;
mod places;
mod property;
mod ran;
mod replay;
mod running;
mod settings;

use std::rc::Weak;
use std::time::Duration;

use shellproof_probe::{PROBE_NAME, Step};

pub use self::call::Call;
pub use self::commands::ONE_AT_A_TIME;
pub use self::generate::DEFAULT_CASES;
pub use self::job::Job;
pub use self::model::OUT_OF_TIME;
pub use self::own::OwnServer;
pub use self::part::Part;
pub use self::places::NO_ROOT;
pub use self::property::Generation;
pub use self::ran::{Attempt, PLAIN_CALLS, Ran, never_ran, unless_refused};
pub use self::running::{Running, Sent, too_slow};
pub use self::settings::{Control, NO_TIMEOUT, cap_near};
use crate::adapter::Mapping;
// What the lab hands out, so that a check imports nothing from below it.
pub use crate::adapter::{Detached, Form, Outcome, Parts, State, Unit, leaves, policy, wording};
use crate::base::notifier::Notifier;
use crate::base::words::text_of;
use crate::contract::{Checked, Need, timing, undecided};
pub use crate::driver::supervisor::Supervised;
pub use crate::driver::{Delivered, Route};
use crate::driver::{Driver, Launcher, Site};
use crate::server::{Evidence, Launched, Server, StdioKind, Target};
use crate::witness::{Folder, Witness};
pub use crate::witness::{Probe, SavedScript, Temporary, Tree};

// Fields drop in this order: the probes end before their server.
pub struct Lab<'a> {
    witness: Witness,
    launcher: Launcher<'a>,
    driver: Driver,
    site: &'a Site,
    notifier: Notifier,
    /// The launch that has been given the probe.
    served_by_delivery: Weak<Server>,
    owns_server: bool,
    route: Route,
    part: Part,
    clears_up: bool,
    timeout: Option<Duration>,
    cap: Option<usize>,
    generation: Generation,
    /// How many cases a check's own strategy gives.
    own_cases: usize,
    /// Whether a property could read `--case`, once one has tried.
    replayed: Option<Result<(), String>>,
    note: Option<String>,
    replay: replay::Replay,
    /// For inference: the replies that may name a job, which it does not yet know how to close.
    pub unclosed: Vec<Parts>,
}

impl<'a> Lab<'a> {
    /// Its server will be launched as `needs` say. Whether they can be met is for the plan to ask.
    pub fn new(site: &'a Site, tool: &Mapping, needs: &[Need]) -> Checked<Self> {
        let notifier = Notifier::default();
        let usual_timeout = tool.nearest_timeout(timing::long_timeout());
        let mut launcher = Launcher::new(site, usual_timeout, notifier.clone())?;
        launcher.puts_probe_on_path = tool.arguments.probe_by_name;
        let mut lab = Self {
            witness: Witness::listen(launcher.folder(), site.port.as_ref(), notifier.clone())?,
            driver: Driver::new(tool.clone(), text_of(&launcher.folder().outer)),
            launcher,
            site,
            notifier,
            served_by_delivery: Weak::new(),
            owns_server: false,
            route: Route::default(),
            part: Part::default(),
            clears_up: false,
            timeout: None,
            cap: None,
            generation: Generation::default(),
            own_cases: 0,
            replayed: None,
            note: None,
            replay: Default::default(),
            unclosed: Vec::new(),
        };
        lab.meet_all(needs)?;
        Ok(lab)
    }

    /// Ends what a check has left running, and says whether the server then answers every call.
    pub fn clear_up(&self, is_patient: bool) -> bool {
        self.end_all_probes();
        self.launcher.answers_all_within(if is_patient {
            timing::patience()
        } else {
            timing::settle_time()
        })
    }

    pub fn is_only_slow(&self) -> bool {
        self.launcher.current().is_some_and(Server::works_its_way_to_an_answer)
    }

    pub fn how_the_server_died(&self) -> Option<String> {
        self.launcher.current()?.death()
    }

    /// After `clear_up`. `None` unless its server is fit to serve another check.
    pub fn hand_on(mut self) -> Option<Self> {
        self.keep_to_one_session(false);
        self.notifier.delays().note(|setbacks| *setbacks = Default::default());
        // A check may have removed it.
        self.site.scratch.provide_probe(self.folder()).ok()?;
        self.launcher.hand_on().then(|| Self {
            owns_server: false,
            clears_up: false,
            timeout: None,
            cap: None,
            note: None,
            replay: Default::default(),
            ..self
        })
    }

    pub fn meet_all(&mut self, needs: &[Need]) -> Checked {
        needs.iter().try_for_each(|need| self.meet(*need))
    }

    pub fn target(&self) -> &'a Target {
        &self.site.target
    }

    pub fn tool(&self) -> &Mapping {
        self.driver.tool()
    }

    /// For inference, which learns the tool as it goes.
    pub fn tool_mut(&mut self) -> &mut Mapping {
        self.driver.tool_mut()
    }

    pub fn folder(&self) -> &Folder {
        self.launcher.folder()
    }

    /// For measuring, which launches and reads as a check does, but has a client of its own.
    pub fn parts(&self) -> (&Launcher<'a>, &Driver) {
        (&self.launcher, &self.driver)
    }

    /// It hears of whatever the server or a probe says or does.
    pub fn notifier(&self) -> &Notifier {
        &self.notifier
    }

    /// The open server, launched now if need be.
    pub fn server(&mut self) -> Checked<&Server> {
        Ok(self.launcher.open()?)
    }

    /// Ends the server, so that the next call has a new one.
    pub fn dismiss_server(&mut self) {
        self.launcher.dismiss();
    }

    /// The same, and the report shows `evidence` in place of what it left.
    pub fn dismiss_server_showing(&mut self, evidence: Evidence) {
        self.launcher.dismiss_showing(evidence);
    }

    /// The probe as a command names it.
    pub fn probe(&self) -> String {
        if let Some(path) = self.far_probe() {
            path
        } else if self.tool().arguments.probe_by_name {
            PROBE_NAME.into()
        } else {
            text_of(&self.folder().probe())
        }
    }

    /// For a probe that is not a call's own, such as the far end of a pipeline.
    pub fn script(&mut self, steps: &[Step]) -> Checked<SavedScript> {
        let script = self.witness.save(self.launcher.folder(), steps)?;
        self.replay.note_script(&script, steps);
        Ok(script)
    }

    /// Starts a probe that has nothing to do with the server. It ends with the returned value.
    pub fn start_unrelated(&self, script: &SavedScript) -> Checked<Launched> {
        self.start_directly(&[text_of(&self.folder().probe()), script.to_string()])
    }

    /// Runs a program without the server, as an oracle, and says whether it succeeded.
    pub fn run_directly(&self, argv: &[String]) -> Checked<bool> {
        let launched = self.start_directly(argv)?;
        let exit = self.notifier.within(timing::patience(), || launched.exit());
        let (status, _) = exit.ok_or_else(|| undecided(format!("{} did not end", argv[0])))?;
        Ok(status.success())
    }

    fn start_directly(&self, argv: &[String]) -> Checked<Launched> {
        Ok(Launched::start(&self.target().reapers, argv, &[], StdioKind::Pipes, &self.notifier)?.0)
    }

    /// The sessions that they ran in are closed too.
    pub fn end_all_probes(&self) {
        self.witness.end_all();
        // A close that hangs has a row of its own.
        let _ = self.driver.sessions.close_all();
    }

    /// Something that the report should say although the check passed.
    pub fn note(&mut self, note: impl Into<String>) {
        self.note = Some(note.into());
    }

    pub fn take_note(&mut self) -> Option<String> {
        self.note.take()
    }

    pub fn evidence(&self) -> Evidence {
        let evidence = self.launcher.evidence();
        Evidence { command: evidence.command.or_else(|| self.replay.lines()), ..evidence }
    }
}
