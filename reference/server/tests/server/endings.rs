//! Every way in which the server ends a command.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Scratch, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Stop,
    Cancellation,
    Timeout,
    Eof,
    Signalled(Signal),
}

pub const ENDINGS: [Ending; 6] = [
    Ending::Stop,
    Ending::Cancellation,
    Ending::Timeout,
    Ending::Eof,
    Ending::Signalled(Signal::SIGTERM),
    Ending::Signalled(Signal::SIGKILL),
];

/// Runs `command` under the preset until it has made the file `ready`, ends it, and waits until
/// nothing is left of it or of the server.
pub fn end_by(ending: Ending, scratch: &Scratch, command: &str) {
    let mut server = scratch.serve("preset: agent");
    let mut arguments = json!({"command": command, "wait": "60s"});
    match ending {
        Ending::Stop => arguments["wait"] = "0s".into(),
        // The deadline is the one event that a test cannot hold back, so it is far off.
        Ending::Timeout => arguments["timeout"] = "4s".into(),
        _ => {}
    }
    let call = server.send("tools/call", json!({"name": "run_command", "arguments": arguments}));
    assert!(eventually(|| scratch.join("ready").exists()), "{}", server.next());
    match ending {
        Ending::Stop => {
            let id = &server.reply(call)["result"]["structuredContent"]["job"];
            assert_eq!(server.run("job", json!({"id": id, "stop": true}))["stopped"], true);
        }
        Ending::Cancellation => {
            server.notify("notifications/cancelled", json!({"requestId": call}));
            // The server and its guardian.
            assert!(eventually(|| scratch.running().len() == 2));
        }
        Ending::Timeout => {
            assert_eq!(server.reply(call)["result"]["structuredContent"]["timed_out"], true);
        }
        Ending::Eof => {}
        Ending::Signalled(signal) => server.signal(signal),
    }
    drop(server);
    assert!(eventually(|| scratch.running().is_empty()), "{ending:?}");
}
