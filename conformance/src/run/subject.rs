//! From the user's description to a server that is ready to be checked.

use std::path::Path;
use std::time::Instant;

use anyhow::{bail, ensure};
use nix::sys::signal::Signal;
use shellproof_common::startup::raise_descriptor_limit;

use crate::adapter::Adapter;
use crate::base::interrupt::interrupted;
use crate::base::{headroom, sys, trouble};
use crate::driver::Site;
use crate::infer::{self, Survey, UserChoices};
use crate::mcp::{Endpoint, Era, Rate, Throttle};
use crate::server::Target;
use crate::server::keeper::Keepers;
use crate::witness::Scratch;

/// A socket for each of several hundred probe processes.
const DESCRIPTORS_WANTED: u64 = 4096;

pub struct Description<'a> {
    /// Empty for a server that is already running at `url`.
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    pub url: Option<String>,
    pub headers: Vec<(String, String)>,
    pub rate: Option<Rate>,
    pub adapter: Adapter,
    pub scratch_dir: Option<&'a Path>,
    pub choices: UserChoices<'a>,
}

pub struct Subject {
    pub site: Site,
    pub survey: Survey,
    /// As far as the limits on processes and descriptors, and the server's port, allow.
    pub checks_at_once: usize,
}

impl Subject {
    pub fn open(description: Description) -> anyhow::Result<Self> {
        let Description { command, env, url, headers, rate, adapter, scratch_dir, choices } =
            description;
        prepare_this_process();
        let began = Instant::now();
        let mut checks_at_once = headroom::checks_at_once()?;
        checks_at_once = checks_at_once.min(rate.map_or(usize::MAX, Rate::checks_at_once));
        let keepers = Keepers::default();
        let target = Target {
            command,
            env,
            url,
            headers,
            era: Era::Legacy,
            adapter,
            keepers,
            throttle: Throttle::new(rate),
            header_marks: Default::default(),
        };
        let mut site = Site { target, scratch: Scratch::create(scratch_dir)? };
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

        let survey = infer::survey(&mut site, &choices);
        ensure!(!interrupted(), "interrupted");
        // Or the trouble would be learnt as the server's ways.
        if let Some(cause) = trouble::since(began) {
            bail!(cause);
        }
        let survey = super::setbacks::weigh_survey(survey, &site.target.throttle);
        Ok(Self { site, survey: survey?, checks_at_once })
    }
}

fn prepare_this_process() {
    sys::catch_interrupts();
    sys::restore_default(Signal::SIGCHLD);
    sys::keep_inherited_descriptors_private();
    sys::return_large_allocations();
    raise_descriptor_limit(DESCRIPTORS_WANTED);
    // So that a limit on a file's size is an error, and not the end of us.
    sys::ignore(Signal::SIGXFSZ);
}
