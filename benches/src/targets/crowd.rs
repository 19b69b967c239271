//! What it costs the server when many calls end at one moment, each leaving an orphan.

use std::os::fd::AsRawFd;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::system;
use crate::{Server, result_in};

/// For each call, from the end of the commands to the last reply.
pub struct Cost {
    pub reads: f64,
    pub milliseconds: f64,
}

pub fn end_together(server: &mut Server, calls: usize) -> Result<Cost> {
    let (reader, release) = std::io::pipe()?;
    let pipe = format!("/proc/{}/fd/{}", std::process::id(), reader.as_raw_fd());
    let command = format!("exec <{pipe}; (sleep 300 &); exec cat");
    let params = json!({"name": "run_command", "arguments": {"command": command}});
    for _ in 0..calls {
        server.client.send("tools/call", &params)?;
    }
    let pid = server.pid();
    // Each call's leader and orphan, and the guardian.
    while system::children(pid).len() < 2 * calls + 1 {
        std::thread::sleep(Duration::from_millis(10));
    }
    let reads_before = system::reads(pid);
    let milliseconds_before = system::processor_milliseconds(pid);
    drop(release);
    for _ in 0..calls {
        let result = result_in(server.client.receive()?)?;
        ensure!(result["structuredContent"]["background_killed"] == 1, "a wrong reply: {result}");
    }
    Ok(Cost {
        reads: (system::reads(pid) - reads_before) / calls as f64,
        milliseconds: (system::processor_milliseconds(pid) - milliseconds_before) / calls as f64,
    })
}
