//! From the user's description to a server that is ready to be checked.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};

use super::elsewhere::{self, Elsewhere};
use crate::adapter::Adapter;
use crate::base::interrupt::interrupted;
use crate::base::{headroom, os, trouble};
use crate::driver::{Delivery, Site};
use crate::infer::{self, Survey, UserChoices};
use crate::mcp::{Endpoint, Era, Rate, Throttle};
use crate::server::{Reapers, Target};
use crate::witness::Scratch;

pub struct Description<'a> {
    /// Empty for a server that is already running at `url`.
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    pub url: Option<String>,
    pub headers: Vec<(String, String)>,
    pub rate: Option<Rate>,
    pub adapter: Adapter,
    pub scratch_dir: Option<&'a Path>,
    pub elsewhere: Elsewhere,
    pub choices: UserChoices<'a>,
}

pub struct Subject {
    pub site: Site,
    pub survey: Survey,
    /// As far as the limits on processes and descriptors, and the server's port, allow.
    pub checks_at_once: usize,
}

impl Subject {
    /// Then more servers cost little, and they let more checks do their waiting at once.
    pub fn launches_quickly(&self) -> bool {
        const QUICK: Duration = Duration::from_millis(40);
        self.site.target.launches()
            && self.site.delivery.is_none()
            && self.survey.launch_time < QUICK
    }

    pub fn open(description: Description) -> anyhow::Result<Self> {
        let Description {
            command,
            env,
            url,
            headers,
            rate,
            adapter,
            scratch_dir,
            elsewhere,
            mut choices,
        } = description;
        os::prepare_this_process();
        let began = Instant::now();
        let mut checks_at_once = headroom::checks_at_once()?;
        checks_at_once = checks_at_once.min(rate.map_or(usize::MAX, Rate::checks_at_once));
        let scratch = Scratch::create(scratch_dir)?;
        let port = elsewhere.open_port()?;
        let delivery = elsewhere.delivers.then(Delivery::new).transpose()?;
        let target = Target {
            command,
            env,
            url,
            headers,
            era: Era::Legacy,
            adapter,
            far_probe: elsewhere.probe.or(delivery.as_ref().map(Delivery::probe)),
            reapers: Reapers::new(scratch.reaper()),
            throttle: Throttle::new(rate),
            header_marks: Default::default(),
            output_schemas: Default::default(),
        };
        let mut site = Site { target, scratch, port, delivery };
        let target = &site.target;
        if let Some(url) = &target.url {
            Endpoint::new(&url.replace("{port}", "1"), &target.headers)?;
            ensure!(
                !url.contains("{port}") || target.mentions("port"),
                "--url has {{port}}, so the server's arguments or --env must have it too"
            );
            // Two servers cannot listen on one port.
            if target.launches() && !target.mentions("port") {
                checks_at_once = 1;
            }
        }

        ensure!(
            target.adapter.supervisor.command_tool || target.can_set("before"),
            "the adapter declares no command tool, so the server needs {{config}} in its arguments, \
             and the adapter's config template the services"
        );

        choices.defers_long_waits &= target.launches() && checks_at_once > 1 && rate.is_none();
        let survey = infer::survey(&mut site, &choices);
        ensure!(!interrupted(), "interrupted");
        // Or the trouble would be learnt as the server's ways.
        if let Some(cause) = trouble::since(began) {
            bail!(cause);
        }
        let mut survey = super::setbacks::weigh_survey(survey, &site.target.throttle)?;
        survey.notes.first_mut().into_iter().for_each(|it| it.extend(elsewhere::notes(&site)));
        Ok(Self { site, survey, checks_at_once })
    }
}
