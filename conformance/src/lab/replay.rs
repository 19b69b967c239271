//! What a check last had the tool run, as lines for `sh` that do what the probe did.
//!
//! People paste these. So a line is made of the probe's steps alone, ends by itself, and signals
//! or changes no shell but its own. Where that cannot be had, there is no line.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use shellproof_probe::{LEADER, PROBE_NAME, Pattern, Step, Stream};

use super::SavedScript;
use crate::adapter::Request;
use crate::base::os::{signal::SIGSEGV, signal_name};
use crate::base::regex;
use crate::base::words::{shell_line, shell_word};

/// The output of the call that only asks whether the server still works.
pub(super) const CARRIES_ON: &str = "zqcarries-on";
const SCRIPTS_KEPT: usize = 4;
const CALLS_KEPT: usize = 3;
const MOST_LINES: usize = 60;
const LONGEST_TEXT: usize = 200;
const LONGEST_LINE: usize = 600;
/// How long a process sleeps in place of one that the harness never let go on.
const HOLD_SECONDS: u64 = 30;

#[derive(Clone, Default)]
pub struct Replay {
    scripts: VecDeque<(SavedScript, Vec<Step>)>,
    /// The latest call, after those that were running beside it or were started twice.
    calls: Vec<Asked>,
    /// For a history, all of whose calls are kept: each remark, after so many of them.
    story: Option<Vec<(usize, String)>>,
}

#[derive(Clone)]
struct Asked {
    script: SavedScript,
    /// The call's own script is among them.
    scripts: VecDeque<(SavedScript, Vec<Step>)>,
    request: Request,
}

impl Replay {
    pub(super) fn note_script(&mut self, script: &SavedScript, steps: &[Step]) {
        self.scripts.push_front((script.clone(), steps.to_vec()));
        self.scripts.truncate(SCRIPTS_KEPT);
    }

    pub(super) fn note_call(&mut self, script: &SavedScript, request: &Request) {
        let scripts = std::mem::take(&mut self.scripts);
        if matches!(scripts.front().map(|it| &it.1[..]), Some([Step::Stdout(it)]) if it == CARRIES_ON)
        {
            return;
        }
        let asked = Asked { script: script.clone(), scripts, request: request.clone() };
        if self.story.is_some() {
            return self.calls.push(asked);
        }
        self.calls.retain(|call| match &call.script.named(LEADER)[..] {
            [] => false,
            [leader] => leader.ended().is_none(),
            _ => true,
        });
        self.calls.drain(..self.calls.len().saturating_sub(CALLS_KEPT - 1));
        self.calls.push(asked);
    }

    pub(super) fn begin_a_story(&mut self) {
        *self = Self { story: Some(Vec::new()), ..Self::default() };
    }

    pub(super) fn remark(&mut self, remark: String) {
        self.story.get_or_insert_default().push((self.calls.len(), format!("# {remark}")));
    }

    /// For a call that must not be pasted.
    pub(super) fn tell_last_call_as(&mut self, remark: String) {
        self.calls.pop();
        self.remark(remark);
    }

    /// A line for each call.
    pub fn lines(&self) -> Option<String> {
        let mut lines: Vec<String> = self.calls.iter().map(Asked::line).collect::<Option<_>>()?;
        for (place, remark) in self.story.iter().flatten().rev() {
            lines.insert(*place, remark.clone());
        }
        lines.dedup();
        lines.drain(..lines.len().saturating_sub(MOST_LINES));
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

impl Asked {
    fn line(&self) -> Option<String> {
        let Request { argv, line, timeout, cap, stdin, .. } = &self.request;
        let [probe, name, arguments @ ..] = &argv[..] else { return None };
        if !probe.ends_with(PROBE_NAME) || *name != self.script.to_string() {
            return None;
        }
        let command = match line.as_deref() {
            _ if !arguments.is_empty() => format!("printf '<%s>' {}", shell_line(arguments)),
            Some(line) => self.within(line, &shell_word(probe))?,
            None => self.act(name)?,
        };
        let given = [
            timeout.map(|it| format!("a timeout of {} s", it.as_secs())),
            cap.map(|it| format!("a cap of {it} bytes")),
            stdin.as_ref().map(|it| format!("{} bytes of stdin", it.len())),
        ];
        let given: Vec<String> = given.into_iter().flatten().collect();
        let remark =
            if given.is_empty() { String::new() } else { format!("  # with {}", given.join(", ")) };
        (command.len() <= LONGEST_LINE).then(|| command + &remark)
    }

    /// A check's own line around its probes, if that only joins them.
    fn within(&self, line: &str, probe: &str) -> Option<String> {
        let mut pieces = line.strip_prefix("exec ").unwrap_or(line).split(probe);
        let mut joined = pieces.next().filter(|before| before.is_empty())?.to_owned();
        for piece in pieces {
            let found =
                regex!(r"^ (s\d[\w-]*)((?: >/dev/null| 2>&1)*(?: [|&] )?)$").captures(piece)?;
            let command = self.act(&found[1])?;
            let is_alone = joined.is_empty() && found[2].is_empty();
            joined += &if is_alone { command } else { grouped(&command) + &found[2] };
        }
        (!joined.is_empty()).then_some(joined)
    }

    fn act(&self, name: &str) -> Option<String> {
        let (script, steps) = self.scripts.iter().find(|(script, _)| script.to_string() == name)?;
        let line = Actor { script }.play(LEADER, steps, 0).filter(|line| !line.is_empty())?;
        let needs_own_shell = regex!(r"\b(exit|exec|trap|kill|ulimit)\b").is_match(&line);
        Some(if needs_own_shell { in_a_shell(&line) } else { line })
    }
}

struct Actor<'a> {
    script: &'a SavedScript,
}

impl Actor<'_> {
    /// `holds` is how many times the process has held before these steps.
    fn play(&self, name: &str, steps: &[Step], mut holds: usize) -> Option<String> {
        let process = self.script.named(name).into_iter().next();
        let released = process.as_ref().map_or(0, |it| it.rests() - usize::from(it.is_at_rest()));
        let lived = process.map(|it| it.ended().unwrap_or_else(Instant::now) - it.started);
        let linger = lived.map_or(0, |it| it.as_secs() + 1).max(HOLD_SECONDS);
        let mut line = String::new();
        for (index, step) in steps.iter().enumerate() {
            let part = match step {
                Step::Hold => {
                    holds += 1;
                    format!("sleep {}", if holds <= released { 1 } else { linger })
                }
                // A shell cannot move itself, so the rest goes to a program that does.
                Step::Setsid | Step::NewGroup => {
                    let rest = self.play(name, &steps[index + 1..], holds)?;
                    let rest = if is_simple(&rest) { rest } else { in_a_shell(&rest) };
                    let mover = if let Step::Setsid = step {
                        "setsid".into()
                    } else {
                        format!("timeout {linger}")
                    };
                    return Some(then(line, &format!("{mover} {rest}")));
                }
                Step::Fork(name, steps) => self.job(name, steps)?,
                Step::Orphan(name, steps) => format!("( {} )", self.job(name, steps)?),
                Step::Chatter(_) => {
                    format!("for i in $(seq {linger}); do echo tick; sleep 1; done")
                }
                step => alone(step)?,
            };
            line = then(line, &part);
        }
        Some(line)
    }

    fn job(&self, name: &str, steps: &[Step]) -> Option<String> {
        let (steps, redirect) = match steps {
            [Step::LeaveStdio, rest @ ..] => (rest, " >/dev/null 2>&1"),
            _ => (steps, ""),
        };
        // In a subshell, `$$` is the parent.
        let line = self.play(name, steps, 0).filter(|line| !line.contains("$$"))?;
        Some(format!("{}{redirect} &", grouped(if line.is_empty() { ":" } else { &line })))
    }
}

/// A step that is the same wherever it stands.
fn alone(step: &Step) -> Option<String> {
    let signal = |number: &i32| signal_name(*number).strip_prefix("SIG");
    Some(match step {
        Step::Stdout(text) => write(Stream::Stdout, text.as_bytes()),
        Step::Stderr(text) => write(Stream::Stderr, text.as_bytes()),
        Step::Bytes(stream, bytes) => write(*stream, bytes),
        Step::Pieces(stream, text, offsets, _) if !is_filler(text.as_bytes()) => {
            let ends = offsets.iter().copied().filter(|end| *end < text.len()).chain([text.len()]);
            let mut start = 0;
            let piece = |end: usize| {
                let piece = &text.as_bytes()[start..end.max(start)];
                start += piece.len();
                write(*stream, piece)
            };
            ends.map(piece).collect::<Vec<_>>().join("; sleep 0.1; ")
        }
        Step::Pieces(stream, text, ..) => write(*stream, text.as_bytes()),
        Step::Flood(stream, pattern) => flood(*stream, *pattern),
        Step::Deluge(stream, it, times) => {
            flood(*stream, Pattern { bytes: it.bytes.saturating_mul(*times), ..*it })
        }
        Step::ByPath(stream, text) => {
            format!("{} >/dev/{stream}", write(Stream::Stdout, text.as_bytes()))
        }
        Step::AwaitSignal => {
            format!("trap \"echo caught\" TERM INT HUP; sleep {HOLD_SECONDS} & wait")
        }
        Step::StrictWrites | Step::WidenPipe => String::new(),
        Step::ReadStdin => "wc -c".into(),
        Step::PeekStdin | Step::TakeStdin(_) => "head -n 1".into(),
        Step::Listen | Step::EchoStdin => "cat".into(),
        Step::LeaveStdio => "exec >/dev/null 2>&1".into(),
        Step::Sleep(length) => sleep(*length),
        Step::Suspend => format!("(sleep {HOLD_SECONDS}; kill -CONT $$) & kill -STOP $$"),
        Step::Ignore(number) => format!("trap \"\" {}", signal(number)?),
        Step::ExitOnTerm => "trap \"exit 0\" TERM".into(),
        Step::KillGroup => "echo \"here it runs kill 0, which could end your shell\"".into(),
        Step::ForkDetaching(..) => format!("setsid sleep {HOLD_SECONDS} &"),
        Step::Swarm(count, gap) if *count <= 200 => {
            format!("for i in $(seq {count}); do sleep {HOLD_SECONDS} & {}; done", sleep(*gap))
        }
        Step::Signal(SIGSEGV) => "ulimit -c 0; kill -SEGV $$".into(),
        Step::Signal(number) => format!("kill -{} $$", signal(number)?),
        Step::Exit(code) => format!("exit {code}"),
        // Such as running another program.
        _ => return None,
    })
}

fn sleep(length: Duration) -> String {
    format!("sleep {}", length.as_millis() as f64 / 1000.0)
}

fn redirect(stream: Stream) -> &'static str {
    if stream == Stream::Stderr { " >&2" } else { "" }
}

fn flood(stream: Stream, Pattern { bytes, wide, one_line, .. }: Pattern) -> String {
    if bytes == 0 {
        return String::new();
    }
    let word = if wide { " é€😀" } else { "" };
    let joined = if one_line { r#" | tr "\n" " ""# } else { "" };
    format!("yes{word}{joined} | head -c {bytes}{}", redirect(stream))
}

/// Output of which only the size matters: numbered words, or a few characters over and over.
fn is_filler(bytes: &[u8]) -> bool {
    bytes.len() > LONGEST_TEXT
        && (matches!(bytes, [b'z', b'q', b'0'..=b'9', ..])
            || BTreeSet::from_iter(bytes).len() <= 16)
}

/// Whatever a shell, `printf` or a terminal would read is spelled in octal.
fn write(stream: Stream, bytes: &[u8]) -> String {
    if is_filler(bytes) {
        return match str::from_utf8(bytes) {
            Ok(text) => {
                let (wide, one_line) = (!text.is_ascii(), !text.trim_end().contains('\n'));
                flood(stream, Pattern { wide, one_line, ..Pattern::ascii(text.len()) })
            }
            Err(_) => format!(
                r#"yes | tr "y\n" "\377\377" | head -c {}{}"#,
                bytes.len(),
                redirect(stream)
            ),
        };
    }
    let octal = |bytes: &[u8]| bytes.iter().map(|byte| format!("\\{byte:03o}")).collect::<String>();
    let mut format = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\n' => format += "\\n",
                'a'..='z' | 'A'..='Z' | '0'..='9' => format.push(character),
                '-' if !format.is_empty() => format.push(character),
                _ if " <>.,:;=()[]{}/_+*?é€😀".contains(character) => format.push(character),
                _ => format += &octal(character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        format += &octal(chunk.invalid());
    }
    format!("printf \"{format}\"{}", redirect(stream))
}

fn then(line: String, next: &str) -> String {
    match (line.as_str(), next) {
        ("", _) | (_, "") => line + next,
        _ if line.ends_with(" &") => format!("{line} {next}"),
        _ => format!("{line}; {next}"),
    }
}

fn is_simple(line: &str) -> bool {
    regex!(r"^((setsid|timeout \d+) )?sleep \d+$").is_match(line)
}

fn grouped(line: &str) -> String {
    if is_simple(line) { line.into() } else { format!("( {line} )") }
}

fn in_a_shell(line: &str) -> String {
    format!("sh -c '{}'", line.replace('\'', r"'\''"))
}
