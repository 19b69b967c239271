//! Where the tool ran a command and the probe was not heard: what would get it there, or get it heard.

use std::env::consts::{ARCH, OS};

use shellproof_probe::{PROBE_NAME, UNREACHABLE};

use super::words;
use crate::base::regex;
use crate::driver::Site;

const INSTALL: &str =
    "install it there (shellproof probe --output FILE) and name it with --probe PATH";
const RUN_INSIDE: &str = "if they share neither a folder nor a network with shellproof, install \
                          shellproof where they run, and run it there";

/// `said` is the reply to a call that should have run the probe.
pub fn hint(site: &Site, said: &str) -> Option<String> {
    let far_probe = site.target.far_probe.as_deref();
    let names_it = said.contains(far_probe.unwrap_or(PROBE_NAME));
    let is_foreign = regex!("(?i)exec format|cannot execute binary|ENOEXEC|bad CPU type");
    let is_missing = (names_it && words::CANNOT_FIND.said_in(said))
        || regex!("(?i)no such file|ENOENT").is_match(said);
    Some(if said.contains(UNREACHABLE) {
        match &site.port {
            Some(port) => format!(
                "the commands cannot connect to {}; give --listen an address of this machine that \
                 they can reach, and --reach if they know it by another name; {RUN_INSIDE}",
                port.address
            ),
            None => format!(
                "the commands see the folder, but can use neither its socket nor its named pipes; \
                 give --listen ADDRESS to have them use TCP; {RUN_INSIDE}"
            ),
        }
    } else if is_foreign.is_match(said) {
        format!(
            "the probe is not for the processor that the commands run on (this shellproof's is for \
             {OS} {ARCH}); with a shellproof of the same version for their processor, {INSTALL}"
        )
    } else if site.delivery.is_some() {
        format!(
            "--deliver needs `sh -c`, a /tmp that lasts from one command to the next and lets \
             programs run, and, if the tool is a terminal, replies that show its output; if the probe cannot be sent that way, {INSTALL}"
        )
    } else if !is_missing {
        return None;
    } else if let Some(path) = far_probe {
        format!(
            "the commands find no probe at {path}; put there what `shellproof probe --output FILE` \
             writes, or use --deliver"
        )
    } else {
        format!(
            "the commands do not see the probe in {}. If they run in a container or on another \
             machine, send it through the tool with --deliver, or {INSTALL}; both need a network \
             to this machine (--listen, --reach). Or share a folder at the same path, and give it \
             as --scratch-dir; {RUN_INSIDE}",
            site.scratch.path().display()
        )
    })
}
