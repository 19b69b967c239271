//! A server that is launched as for a check, and spoken to by the stopwatch's client.

use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};
use shellproof_stopwatch::BlockingClient;

use super::workload::Workload;
use crate::adapter::Variables;
use crate::base::interrupt::interrupted;
use crate::base::notifier::Notifier;
use crate::base::words::text_of;
use crate::contract::{timing, undecided};
use crate::driver::{Driver, Launcher};
use crate::mcp::{Answer, Era, answer_request};
use crate::server::{Launched, StdioKind, Target, run_setup};

// The client closes the pipes before the server is ended.
pub struct Connection {
    client: BlockingClient,
    launched: Launched,
    driver: Driver,
    era: Era,
    variables: Variables,
    /// Up to the tool list.
    pub launch_time: Duration,
}

impl Connection {
    pub fn open(target: &Target, launcher: &Launcher, driver: &Driver) -> anyhow::Result<Self> {
        let line = launcher.prepare_launch()?;
        let (launched, pipes) = Launched::start(
            &target.reapers,
            &line.argv,
            &line.env,
            StdioKind::Pipes,
            &Notifier::default(),
        )?;
        let root = text_of(&launcher.folder().dir);
        let mut connection = Self {
            client: BlockingClient::new(pipes.stdin, pipes.stdout, timing::startup(), interrupted)
                .answering(move |request| answer_request(request, &root)),
            launched,
            driver: driver.clone(),
            era: target.era,
            variables: Variables::default(),
            launch_time: Duration::ZERO,
        };
        let (method, params) = target.era.opening();
        connection.ask(method, params)?;
        if target.era == Era::Legacy {
            connection.client.notify("notifications/initialized")?;
        }
        let listed = connection.ask("tools/list", json!({}))?;
        connection.launch_time = connection.launched.started.elapsed();
        ensure!(matches!(listed, Answer::Result(_)), "tools/list got {listed}");
        let setup = [&target.adapter.setup[..], &driver.tool().setup].concat();
        let variables = Variables::of_folder(&launcher.variables()).or_chosen("session");
        let ask = |method: &str, params| connection.ask(method, params).map_err(undecided);
        connection.variables = run_setup(driver.tool(), &setup, variables, ask)?;
        Ok(connection)
    }

    pub fn pid(&self) -> crate::base::os::Pid {
        self.launched.pid()
    }

    /// The time that `calls` take with `in_flight` at once. Replies are verified off the clock.
    pub fn call(
        &mut self,
        workload: &Workload,
        calls: usize,
        in_flight: usize,
    ) -> anyhow::Result<Duration> {
        let params = self.driver.tool().params(&workload.request, &self.variables);
        let params = self.era.params(params);
        let timed = self.client.time_calls(&params, calls, in_flight)?;
        for reply in timed.replies() {
            Workload::verify(&self.driver.read(Answer::of(reply?), timed.took))?;
        }
        Ok(timed.took)
    }

    fn ask(&mut self, method: &str, params: Value) -> anyhow::Result<Answer> {
        self.client.ask(method, &self.era.params(params)).map(Answer::of)
    }
}
