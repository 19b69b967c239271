//! The scripts for `sh` that deliver the probe, and what they say.
//!
//! Each word that they print is broken by quotes, so that an echo of the command does not hold it.
//! They use no variable, which a server might expand to nothing in the path of an `rm`.

use std::env::consts::{ARCH, OS};
use std::sync::LazyLock;

use base64::prelude::*;
use ring::digest::{SHA256, digest};
use shellproof_probe::{PROBE_NAME, PROGRAM};

use crate::base::regex;
use crate::contract::{Checked, undecided};

pub const ABSENT: &str = "zqabsent";
pub const TERMINAL: &str = "zqterminal";
pub const STORED: &str = "zqstored";
pub const DAMAGED: &str = "zqdamaged";
pub const REMOVED: &str = "zqremoved";

static ENCODED: LazyLock<String> = LazyLock::new(|| BASE64_STANDARD.encode(PROGRAM));

/// One try. Its parts have a folder of their own, since two launches may share a machine.
pub struct Parcel<'a> {
    pub folder: &'a str,
    pub number: usize,
    /// The script by which the probe shows that it runs.
    pub proof: String,
}

impl Parcel<'_> {
    /// Runs the probe if it is there, and otherwise looks around. It changes nothing.
    pub fn look(&self) -> String {
        let Self { folder, proof, .. } = self;
        let probe = format!("{folder}/{PROBE_NAME}");
        script(&[
            &format!("if [ -O {folder} ] && [ -x {probe} ]"),
            &format!("then {probe} {proof}"),
            r#"else echo zq"absent" $(uname -sm)"#,
            r#"[ -t 1 ] && echo zq"terminal""#,
            r#"command -v base64 >/dev/null || echo zq"lacks" base64"#,
            r#"command -v sha256sum >/dev/null || echo zq"lacks" sha256sum"#,
            "fi",
        ])
    }

    pub fn opening(&self) -> String {
        let Self { folder, number, .. } = self;
        script(&[
            &format!("mkdir -m 700 {folder} 2>/dev/null"),
            &format!(r#"[ -O {folder} ] && mkdir -p {folder}/{number} || echo zq"unwritable""#),
        ])
    }

    /// Each is shorter than `length`, with `sh -c` and its quotes. One that runs twice does no harm.
    pub fn parts(&self, length: usize) -> impl Iterator<Item = String> {
        let Self { folder, number, .. } = self;
        let room = length - folder.len() - 80;
        (0..ENCODED.len()).step_by(room).map(move |start| {
            let text = &ENCODED[start..ENCODED.len().min(start + room)];
            script(&[&format!(
                r#"printf %s {text} >{folder}/{number}/{start:08} && echo zq"stored""#
            )])
        })
    }

    /// Joins the parts, and runs the result only if it is whole.
    pub fn closing(&self) -> String {
        let Self { folder, number, proof } = self;
        let (parts, probe) = (format!("{folder}/{number}"), format!("{folder}/{PROBE_NAME}"));
        let sum = digest(&SHA256, PROGRAM);
        let sum = String::from_iter(sum.as_ref().iter().map(|byte| format!("{byte:02x}")));
        script(&[
            &format!("[ -O {folder} ] && cat {parts}/0* | base64 -d >{parts}/all"),
            &format!("if [ -O {folder} ] && sha256sum {parts}/all | grep -q {sum}"),
            &format!("then chmod 700 {parts}/all"),
            &format!("mv {parts}/all {probe}"),
            &format!("{probe} {proof}"),
            r#"else echo zq"damaged""#,
            "fi",
            &format!("rm -r {parts}"),
        ])
    }
}

pub fn removal(folder: &str) -> String {
    script(&[
        &format!("rm -r {folder} 2>/dev/null"),
        &format!(r#"[ -e {folder} ] || echo zq"removed""#),
    ])
}

/// The first `true` is all that `sh -c` gets from a server that joins its arguments into a line, so
/// the rest does the same there. The last is since a server may treat a failure in any way.
fn script(statements: &[&str]) -> String {
    format!("true; {}; true", statements.join("; "))
}

/// Ends the delivery if a reply shows what none can get past.
pub fn require_no_obstacle(said: &str) -> Checked {
    obstacle(said)
        .map_or(Ok(()), |it| Err(undecided(format!("the probe cannot be delivered: {it}"))))
}

fn obstacle(said: &str) -> Option<String> {
    const INSTALL: &str = "install the probe there (shellproof probe --output FILE), and name it \
                           with --probe PATH";
    if let Some(found) = regex!(r"zqabsent (\w{1,20}) (\w{1,20})").captures(said)
        && !can_run_on(&found[1], &found[2])
    {
        return Some(format!(
            "the commands run on {} {}, and this probe is for {OS} {ARCH}\nhint: with a shellproof \
             of the same version for that system, {INSTALL}",
            &found[1], &found[2]
        ));
    }
    let lack = match regex!("zqlacks (base64|sha256sum)").captures(said) {
        Some(found) => format!("there is no {}", &found[1]),
        None if said.contains("zqunwritable") => "no folder can be made in /tmp".into(),
        None => return None,
    };
    Some(format!("where the commands run, {lack}\nhint: {INSTALL}"))
}

/// By the names that `uname` gives.
fn can_run_on(system: &str, processor: &str) -> bool {
    let processor = match processor {
        "amd64" => "x86_64",
        "arm64" => "aarch64",
        "i386" | "i686" => "x86",
        "ppc64le" | "ppc64" => "powerpc64",
        other if other.starts_with("armv") => "arm",
        other => other,
    };
    processor == ARCH && system.to_lowercase().replace("darwin", "macos") == OS
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::words::shell_line;

    #[test]
    fn the_parts_keep_to_the_length_and_hold_the_whole_probe() {
        let parcel = Parcel { folder: "/tmp/f", number: 1000, proof: "s1".into() };
        let mut joined = String::new();
        for part in parcel.parts(4000) {
            assert!(shell_line(["sh", "-c", &part]).len() < 4000);
            joined += part.split(' ').nth(3).unwrap();
        }
        assert!(BASE64_STANDARD.decode(joined).unwrap() == PROGRAM);
    }

    #[test]
    fn no_other_script_is_longer_than_the_shortest_part() {
        let folder = super::super::Delivery::new().unwrap().folder;
        let suffix = shellproof_probe::tcp::suffix(&"b".repeat(24), "host.docker.internal:65535");
        let parcel = Parcel { folder: &folder, number: 1000, proof: format!("s1000{suffix}") };
        for script in [parcel.look(), parcel.opening(), parcel.closing()] {
            assert!(shell_line(["sh", "-c", &script]).len() < super::super::SHORTEST, "{script}");
        }
    }

    #[test]
    fn an_echo_of_a_script_says_nothing() {
        let parcel = Parcel { folder: "/tmp/f", number: 1, proof: "s1".into() };
        let echo = [parcel.look(), parcel.opening(), parcel.closing(), removal("/tmp/f")].concat();
        assert_eq!(obstacle(&echo), None);
        assert!([ABSENT, TERMINAL, DAMAGED, REMOVED].iter().all(|word| !echo.contains(word)));
    }
}
