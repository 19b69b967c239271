//! Holds one server at a time: launched when it is first wanted, and again after a dismissal.

use std::collections::BTreeMap;
use std::env;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;

use super::Site;
use crate::base::interrupt::interrupted;
use crate::base::notifier::Notifier;
use crate::base::sync::{Permit, Semaphore};
use crate::base::words::text_of;
use crate::contract::{Checked, timing, undecided};
use crate::server::{Evidence, LaunchLine, Server, Settings};
use crate::witness::Folder;

/// Start-up is the one part of a check that is heavy on the processor.
static STARTING: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores()));

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(2, usize::from)
}

/// Keeps them free of start-ups for as long as the returned value lives.
pub fn spare_half_the_cores() -> Vec<Permit<'static>> {
    (0..cores() / 2).map(|_| STARTING.acquire()).collect()
}

// Fields drop in this order: the server ends before its folder goes.
pub struct Launcher<'a> {
    /// All other references are weak, so a dismissal really ends it.
    server: Option<Rc<Server>>,
    /// The server of an earlier check, with its settings. It is used if those are wanted again.
    idle: Option<(Settings, Rc<Server>)>,
    /// Whether `server` was the idle one.
    is_shared: bool,
    folder: Folder,
    site: &'a Site,
    settings: Settings,
    usual_timeout: Duration,
    /// For a server that takes a program only by its name.
    pub puts_probe_on_path: bool,
    notifier: Notifier,
    /// What the last server left to show, once it has gone.
    last_evidence: Evidence,
}

impl<'a> Launcher<'a> {
    /// `usual_timeout` stands for `{timeout}` unless the settings have one.
    pub fn new(site: &'a Site, usual_timeout: Duration, notifier: Notifier) -> Checked<Self> {
        Ok(Self {
            server: None,
            idle: None,
            is_shared: false,
            folder: site.scratch.folder()?,
            site,
            settings: Settings::default(),
            usual_timeout,
            puts_probe_on_path: false,
            notifier,
            last_evidence: Evidence::default(),
        })
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// The placeholders that stand for the folder.
    pub fn variables(&self) -> BTreeMap<String, Value> {
        let dir = self.settings.dir.clone().unwrap_or_else(|| text_of(&self.folder.dir));
        let far_probe = self.site.target.far_probe.clone();
        let probe = far_probe.unwrap_or_else(|| text_of(&self.folder.probe()));
        BTreeMap::from([("dir".into(), dir.into()), ("probe".into(), probe.into())])
    }

    /// A server that was launched with other settings is dismissed.
    pub fn change_settings(&mut self, change: impl FnOnce(&mut Settings)) {
        let before = self.settings.clone();
        change(&mut self.settings);
        if self.settings != before {
            self.dismiss();
        }
    }

    /// Writes the config that the line names, if it names one.
    pub fn prepare_launch(&self) -> Checked<LaunchLine> {
        let template = self.site.target.template();
        let mut line = LaunchLine::new(
            &self.site.target,
            &self.settings,
            self.variables(),
            &self.folder.dir.join(template.file_name()),
            self.usual_timeout,
        )?;
        if let Some(path) = env::var_os("PATH").filter(|_| self.puts_probe_on_path) {
            let path = env::join_paths(env::split_paths(&path).chain([self.folder.dir.clone()]));
            // First, so that the user's own setting replaces it.
            line.env.insert(0, ("PATH".into(), path.map_err(undecided)?));
        }
        if let Some(config) = &line.config {
            self.folder.write(template.file_name(), config.as_bytes())?;
        }
        Ok(line)
    }

    /// The server, launched now if need be, without a word sent to it.
    pub fn launch(&mut self) -> Checked<&Rc<Server>> {
        let server = match self.server.take() {
            Some(server) => server,
            None if interrupted() => return Err(undecided("interrupted")),
            None => self.take_idle().map_or_else(|| self.start(), Ok)?,
        };
        Ok(self.server.insert(server))
    }

    fn take_idle(&mut self) -> Option<Rc<Server>> {
        let idle = self.idle.take().filter(|(settings, _)| *settings == self.settings);
        self.is_shared = idle.is_some();
        idle.map(|(_, server)| server)
    }

    fn start(&self) -> Checked<Rc<Server>> {
        let Site { target, scratch, .. } = self.site;
        let line = self.prepare_launch()?;
        Ok(Rc::new(Server::start(target, &self.settings, &line, &self.notifier, scratch.path())?))
    }

    /// The one that has been opened, if there is one.
    pub fn current(&self) -> Option<&Server> {
        self.server.as_deref().filter(|server| server.opened().is_some())
    }

    pub fn answers_all_within(&self, limit: Duration) -> bool {
        let Some(server) = self.current() else { return true };
        let inbox = &server.client().inbox;
        self.notifier.holds_within(limit, || inbox.is_idle() || server.death().is_some());
        inbox.is_idle()
    }

    /// Sets the server aside for the next check. Says whether there is one fit for that.
    pub fn hand_on(&mut self) -> bool {
        let settings = std::mem::take(&mut self.settings);
        self.last_evidence = Evidence::default();
        let Some(server) = self.server.take() else { return self.idle.is_some() };
        let inbox = &server.client().inbox;
        let is_fit = server.opened().is_some()
            && settings.suit_other_checks()
            && inbox.is_idle()
            && server.exit().is_none();
        inbox.begin_anew();
        self.idle = is_fit.then_some((settings, server));
        is_fit
    }

    /// Takes the handshake as far as `limit` allows, and says whether it is done.
    pub fn try_to_open(&mut self, limit: Duration) -> Checked<bool> {
        let setup = &self.site.target.adapter.setup;
        let variables = self.variables();
        self.launch()?.try_to_open(limit, setup, variables)
    }

    /// The server, launched and opened now if need be.
    pub fn open(&mut self) -> Checked<&Rc<Server>> {
        self.server = self.server.take().or_else(|| self.take_idle());
        if self.server.as_ref().is_none_or(|server| server.opened().is_none()) {
            let permit = STARTING.acquire();
            let opened = self.try_to_open(timing::timeout_grace())?;
            // A server that is slow without being busy must not hold up the others.
            drop(permit);
            let waited = timing::startup();
            if !opened && !self.try_to_open(waited)? {
                return Err(undecided(format!(
                    "the server did not answer the handshake within {waited:?}\nhint: if it is only \
                     slow to start, allow more with --time-scale 3"
                )));
            }
        }
        self.launch()
    }

    pub fn dismiss(&mut self) {
        self.dismiss_showing(self.evidence());
    }

    /// Keeps only a server that is still there and has answered everything.
    pub fn dismiss_if_unfit(&mut self) {
        if self.server.as_ref().is_some_and(|server| !server.client().inbox.is_idle()) {
            self.dismiss();
        }
    }

    /// Dismisses the server, and shows `evidence` in place of what it left.
    pub fn dismiss_showing(&mut self, evidence: Evidence) {
        self.server = None;
        self.last_evidence = evidence;
    }

    pub fn evidence(&self) -> Evidence {
        let Some(server) = &self.server else { return self.last_evidence.clone() };
        let mut evidence = Evidence { is_shared: self.is_shared, ..server.evidence() };
        evidence.departures.extend(self.last_evidence.departures.clone());
        evidence
    }
}
