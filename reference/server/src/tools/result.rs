//! Builds a result's two halves. Each is complete, since a host may show the model only one.

use std::fmt::Write;

use nix::sys::signal::Signal;
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::json;

use super::Request;
use crate::config::Dialect;
use crate::job::{Cause, Finished, Rendered};
use crate::process::Exit;

/// TypeScript clients drop the connection at a longer message.
pub const MAX_REPLY_BYTES: usize = 10 << 20;
/// The rest is left for the envelope.
const MAX_OUTPUT_IN_REPLY: usize = MAX_REPLY_BYTES - (256 << 10);
const LONGEST_ESCAPE: usize = r"\u0000".len();

pub fn refused(reason: &anyhow::Error) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(format!("{reason:#}"))])
}

pub fn failed_start(request: &Request, error: &std::io::Error) -> CallToolResult {
    let program = &request.argv[0];
    let mut message = format!("cannot start {program:.1024}: {error}");
    if error.kind() == std::io::ErrorKind::NotFound && program.contains(' ') {
        message += "; name the program alone, and put its arguments in args";
    }
    let mut result = finished(request, &Finished::default());
    if let Some(fields) = &mut result.structured_content {
        fields["error"] = message.as_str().into();
    }
    result.content = vec![ContentBlock::text(message)];
    result.is_error = Some(true);
    result
}

pub fn finished(request: &Request, finished: &Finished) -> CallToolResult {
    let [stdout, stderr] = render_streams(request, finished);
    let text = describe(request, finished, [&stdout, &stderr]);
    let timed_out = finished.cause == Cause::Timeout;
    let mut fields = json!({
        "exit_code": match finished.exit {
            Some(Exit::Code(code)) if !timed_out => code,
            _ => -1,
        },
        "stdout_bytes": finished.stdout.total(),
        "stderr_bytes": finished.stderr.total(),
        "duration_ms": finished.duration.as_millis() as u64,
        "timed_out": timed_out,
        "background_killed": finished.background_killed,
    });
    if let Some(Exit::Signal(number)) = finished.exit {
        fields["signal"] = signal_name(number).into();
    }
    match request.dialect {
        Dialect::Exec => {
            fields["stdout_truncated"] = stdout.truncated.into();
            fields["stderr_truncated"] = stderr.truncated.into();
        }
        Dialect::RunCommand => fields["truncated"] = (stdout.truncated || stderr.truncated).into(),
    }
    fields["stdout"] = stdout.text.into();
    fields["stderr"] = stderr.text.into();
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.structured_content = Some(fields);
    result
}

fn render_streams(request: &Request, finished: &Finished) -> [Rendered; 2] {
    let cap = request.cap;
    let captures = [&finished.stdout, &finished.stderr];
    let mut streams = captures.map(|capture| capture.render(cap));
    if request.dialect == Dialect::RunCommand {
        // Each stream is sure of half the cap, and may have what the other leaves.
        let needs = [0, 1]
            .map(|index| if streams[index].truncated { cap } else { streams[index].text.len() });
        if needs[0] + needs[1] > cap {
            let for_stdout = needs[0].min(cap - needs[1].min(cap / 2));
            streams = [captures[0].render(for_stdout), captures[1].render(cap - for_stdout)];
        }
    }
    // Both halves of the reply carry the output, escaped.
    if 2 * LONGEST_ESCAPE * (streams[0].text.len() + streams[1].text.len()) <= MAX_OUTPUT_IN_REPLY {
        return streams;
    }
    loop {
        let sizes = [0, 1].map(|index| escaped_length(&streams[index].text));
        if 2 * (sizes[0] + sizes[1]) <= MAX_OUTPUT_IN_REPLY {
            return streams;
        }
        let larger = usize::from(sizes[1] > sizes[0]);
        streams[larger] = captures[larger].render(streams[larger].text.len() / 4 * 3);
    }
}

/// As a JSON string, at most.
fn escaped_length(text: &str) -> usize {
    let length = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        ..0x20 => LONGEST_ESCAPE,
        _ => 1,
    };
    text.bytes().map(length).sum()
}

fn describe(request: &Request, finished: &Finished, streams: [&Rendered; 2]) -> String {
    let timed_out = finished.cause == Cause::Timeout;
    let mut text = match finished.exit {
        _ if timed_out => format!("timed out after {:?} and was killed", request.timeout),
        Some(Exit::Code(code)) => format!("exit code {code}"),
        Some(Exit::Signal(number)) => format!("killed by signal {}", signal_name(number)),
        None => "no exit status".into(),
    };
    let _ = match finished.background_killed {
        0 => Ok(()),
        // These were most likely at work in the foreground, where setsid is no cure.
        count if timed_out => write!(text, "\nother processes killed: {count}"),
        count => write!(text, "\nbackground processes killed: {count} (use setsid to keep one)"),
    };
    let totals = [finished.stdout.total(), finished.stderr.total()];
    for ((name, stream), total) in ["stdout", "stderr"].iter().zip(streams).zip(totals) {
        if stream.truncated {
            let _ = write!(text, "\n{name} (truncated from {total} bytes):\n{}", stream.text);
        } else if total > 0 {
            let _ = write!(text, "\n{name}:\n{}", stream.text);
        }
    }
    text
}

fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("SIG{number}"), |signal| signal.to_string())
}
