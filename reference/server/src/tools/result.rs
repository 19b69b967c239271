//! Builds a result's two halves. Each is complete, since a host may show the model only one.

use std::fmt::Write;

use nix::sys::signal::Signal;
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::json;

use super::{Dialect, Request};
use crate::call::Finished;
use crate::capture::Rendered;
use crate::process::Exit;
use crate::transport::MAX_REPLY_BYTES;

/// The rest is left for the envelope.
const MAX_OUTPUT_IN_REPLY: usize = MAX_REPLY_BYTES - (256 << 10);

pub fn refused(reason: &anyhow::Error) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(format!("{reason:#}"))])
}

pub fn failed_start(request: &Request, error: &std::io::Error) -> CallToolResult {
    let program = &request.argv[0];
    let mut message = format!("cannot start {program:.1024}: {error}");
    if error.kind() == std::io::ErrorKind::NotFound && program.contains(' ') {
        message += "; name the program alone, and put its arguments in args";
    }
    let mut result = finished(request, &Finished::nothing(0));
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
    let mut fields = json!({
        "exit_code": match finished.exit {
            Some(Exit::Code(code)) if !finished.timed_out => code,
            _ => -1,
        },
        "stdout_bytes": finished.stdout.total(),
        "stderr_bytes": finished.stderr.total(),
        "duration_ms": finished.duration.as_millis() as u64,
        "timed_out": finished.timed_out,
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
    let (cap, captures) = (request.cap, [&finished.stdout, &finished.stderr]);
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
    // Escaping makes six bytes of one control character, and both halves carry the output.
    loop {
        let sizes = [0, 1].map(|index| escaped_length(&streams[index].text));
        if 2 * (sizes[0] + sizes[1]) <= MAX_OUTPUT_IN_REPLY {
            return streams;
        }
        let larger = usize::from(sizes[1] > sizes[0]);
        streams[larger] = captures[larger].render(streams[larger].text.len() / 4 * 3);
    }
}

/// As a JSON string. It is free of branches, so that the compiler takes many bytes at a time.
fn escaped_length(text: &str) -> usize {
    let extra = |byte: u8| {
        let short = b"\"\\\n\r\t".iter().fold(false, |found, known| found | (*known == byte));
        u32::from(u8::from(short) + 5 * u8::from((byte < 0x20) & !short))
    };
    text.len() + text.bytes().map(extra).sum::<u32>() as usize
}

fn describe(request: &Request, finished: &Finished, streams: [&Rendered; 2]) -> String {
    let mut text = match finished.exit {
        _ if finished.timed_out => format!("timed out after {:?} and was killed", request.timeout),
        Some(Exit::Code(code)) => format!("exit code {code}"),
        Some(Exit::Signal(number)) => format!("killed by signal {}", signal_name(number)),
        None => "no exit status".into(),
    };
    let _ = match finished.background_killed {
        0 => Ok(()),
        // These were most likely at work in the foreground, where setsid is no cure.
        count if finished.timed_out => write!(text, "\nother processes killed: {count}"),
        count => write!(text, "\nbackground processes killed: {count} (use setsid to keep one)"),
    };
    let totals = [finished.stdout.total(), finished.stderr.total()];
    for ((name, stream), total) in ["stdout", "stderr"].iter().zip(streams).zip(totals) {
        let _ = match stream.truncated {
            true => write!(text, "\n{name} (truncated from {total} bytes):\n{}", stream.text),
            false if total > 0 => write!(text, "\n{name}:\n{}", stream.text),
            false => Ok(()),
        };
    }
    text
}

fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("SIG{number}"), |signal| signal.to_string())
}
