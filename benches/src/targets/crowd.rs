//! What it costs the server when many calls end at one moment, each leaving an orphan.

use std::os::fd::AsRawFd;
use std::time::Duration;

use serde_json::json;

use super::system;
use crate::Client;

/// For each call, from the end of the commands to the last reply.
pub struct Cost {
    pub reads: f64,
    pub milliseconds: f64,
}

pub fn end_together(client: &mut Client, calls: usize) -> Cost {
    let (reader, release) = std::io::pipe().expect("a pipe");
    let pipe = format!("/proc/{}/fd/{}", std::process::id(), reader.as_raw_fd());
    let command = format!("exec <{pipe}; (sleep 300 &); exec cat");
    let params = json!({"name": "run_command", "arguments": {"command": command}});
    for _ in 0..calls {
        let line = client.encode("tools/call", &params);
        client.write(&line);
    }
    let server = client.pid();
    // Each call's leader and orphan, and the guardian.
    while system::children(server).len() < 2 * calls + 1 {
        std::thread::sleep(Duration::from_millis(10));
    }
    let reads_before = system::reads(server);
    let milliseconds_before = system::processor_milliseconds(server);
    drop(release);
    for _ in 0..calls {
        client.read();
        assert_eq!(client.result()["structuredContent"]["background_killed"], 1);
    }
    Cost {
        reads: (system::reads(server) - reads_before) / calls as f64,
        milliseconds: (system::processor_milliseconds(server) - milliseconds_before) / calls as f64,
    }
}
