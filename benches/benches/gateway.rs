//! What the gateway adds to a call, and how it copes with 100 local servers at once.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Map, Value, json};
use shellproof_benches::{Server, release_binary};
use shellproof_stopwatch::{ENVIRONMENT, Samples, interleave};

const TOKEN: &str = "a-token-for-this-benchmark-only";
const CALLS: usize = 2000;
const FLEET: u64 = 100;
const FLEET_ROUNDS: usize = 50;

fn main() -> Result<()> {
    let binaries = ["shellproof-gateway", "shellproof-server"].map(release_binary);
    added_latency(&binaries)?;
    fleet(&binaries)
}

fn added_latency(binaries: &[PathBuf; 2]) -> Result<()> {
    let mut direct = start_directly(&binaries[1])?;
    let plain = Gateway::start(binaries, 1, false);
    let audited = Gateway::start(binaries, 1, true);
    let mut stateless = plain.connect();
    let mut session = plain.connect().in_session();
    let mut logged = audited.connect();
    let mut call_directly = || {
        let timed = direct.client.time_calls(&echo(1, None), 1, 1)?;
        for reply in timed.replies() {
            verify(&reply?["result"], 1);
        }
        Ok(timed.took)
    };
    let samples = interleave(
        CALLS,
        [
            &mut call_directly,
            &mut || Ok(stateless.time_call()),
            &mut || Ok(session.time_call()),
            &mut || Ok(logged.time_call()),
        ],
    )?;

    println!("`echo 1`, {CALLS} calls on each path:\n");
    println!("| path | median | p99 | added | ratio |\n|---|---|---|---|---|");
    let floor = samples[0].median() * 1000.0;
    let paths = ["direct, stdio", "2026-07-28", "2025-11-25", "2026-07-28, audit log on"];
    for (path, samples) in paths.iter().zip(&samples) {
        let median = samples.median() * 1000.0;
        let slow = samples.percentile(99) * 1000.0;
        let added = median - floor;
        let ratio = median / floor;
        println!("| {path} | {median:.0} µs | {slow:.0} µs | {added:.0} µs | {ratio:.2} |");
    }
    Ok(())
}

fn fleet(binaries: &[PathBuf; 2]) -> Result<()> {
    let gateway = Gateway::start(binaries, FLEET, false);
    let mut connections: Vec<Connection> = (0..FLEET).map(|_| gateway.connect()).collect();
    let mut through_gateway = || {
        let started = Instant::now();
        for (id, connection) in (1..).zip(&mut connections) {
            let request = connection.encode("tools/call", echo(id, Some(id)));
            connection.write(&request);
        }
        for (id, connection) in (1..).zip(&mut connections) {
            verify(&result_in(&connection.read()), id);
        }
        anyhow::Ok(started.elapsed())
    };
    let cold = through_gateway()?;

    let mut servers: Vec<Server> =
        (0..FLEET).map(|_| start_directly(&binaries[1])).collect::<Result<_>>()?;
    let mut directly = || {
        let started = Instant::now();
        for (id, server) in (1..).zip(&mut servers) {
            server.client.send("tools/call", &echo(id, None))?;
        }
        for (id, server) in (1..).zip(&mut servers) {
            verify(&server.client.receive()?["result"], id);
        }
        anyhow::Ok(started.elapsed())
    };
    let [direct, routed] = interleave(FLEET_ROUNDS, [&mut directly, &mut through_gateway])?;

    println!("\nOne call to each of {FLEET} servers at once, until the last reply:\n");
    println!("| round | time | ratio |\n|---|---|---|");
    let row = |name: &str, samples: &Samples| {
        let median = samples.median();
        let ratio = samples.median() / direct.median();
        println!("| {name}, median of {FLEET_ROUNDS} | {median:.0} ms | {ratio:.2} |");
    };
    row("direct, stdio", &direct);
    row("gateway", &routed);
    println!("| gateway, first round, which starts the servers | {} ms | |", cold.as_millis());
    let status = std::fs::read_to_string(format!("/proc/{}/status", gateway.process.id()));
    if let Some(peak) = status.unwrap_or_default().lines().find_map(|l| l.strip_prefix("VmHWM:")) {
        println!("\nThe gateway's peak resident memory with those servers: {}.", peak.trim());
    }
    Ok(())
}

fn start_directly(server: &Path) -> Result<Server> {
    Server::start(Command::new(server).env_clear().envs(ENVIRONMENT))
}

fn echo(number: u64, server_id: Option<u64>) -> Value {
    let mut arguments = json!({"cmd": "/bin/echo", "args": [number.to_string()]});
    if let Some(id) = server_id {
        arguments["server_id"] = id.into();
    }
    json!({"name": "exec", "arguments": arguments})
}

fn verify(result: &Value, number: u64) {
    let fields = &result["structuredContent"];
    assert!(fields["exit_code"] == 0 && fields["stdout"] == format!("{number}\n"), "{result}");
}

/// The result in a body of JSON, or of one SSE event.
fn result_in(body: &[u8]) -> Value {
    let start = body.iter().position(|byte| *byte == b'{').expect("a body with JSON");
    let mut messages = serde_json::Deserializer::from_slice(&body[start..]).into_iter::<Value>();
    messages.next().and_then(Result::ok).expect("a JSON-RPC message")["result"].take()
}

struct Gateway {
    process: Child,
    address: String,
    folder: PathBuf,
}

impl Gateway {
    fn start([gateway, server]: &[PathBuf; 2], servers: u64, audited: bool) -> Self {
        let name = format!("gateway-{}-{servers}-{audited}", std::process::id());
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let entry = |id: u64| (id.to_string(), json!({"name": "local", "command": [server]}));
        let config = json!({
            "servers": (1..=servers).map(entry).collect::<Map<_, _>>(),
            "audit_log": audited.then_some("audit.jsonl"),
        });
        std::fs::create_dir_all(&folder).expect("a writable target folder");
        std::fs::write(folder.join("config.json"), config.to_string()).expect("room for a config");

        let mut process = Command::new(gateway)
            .args(["--listen", "127.0.0.1:0", "--config", "config.json"])
            .current_dir(&folder)
            .env_clear()
            .envs(ENVIRONMENT)
            .env("SHELLPROOF_TOKEN", TOKEN)
            .stderr(Stdio::piped())
            .spawn()
            .expect("the gateway starts");
        let mut log = BufReader::new(process.stderr.take().expect("piped"));
        let line = read_line(&mut log);
        let address = line.split('/').nth(2).expect(&line).into();
        std::thread::spawn(move || io::copy(&mut log, &mut io::sink()));
        Self { process, address, folder }
    }

    fn connect(&self) -> Connection {
        let stream = TcpStream::connect(&self.address).expect("the gateway listens");
        stream.set_nodelay(true).expect("a TCP socket");
        Connection { stream: BufReader::new(stream), stateless: true, session: None, last_id: 0 }
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = kill(Pid::from_raw(self.process.id() as i32), Signal::SIGTERM);
        let _ = self.process.wait();
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

/// One HTTP connection, kept alive.
struct Connection {
    stream: BufReader<TcpStream>,
    stateless: bool,
    session: Option<String>,
    last_id: u64,
}

impl Connection {
    fn in_session(mut self) -> Self {
        self.stateless = false;
        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "shellproof-benches", "version": "0"},
        });
        for (method, params) in [("initialize", hello), ("notifications/initialized", json!({}))] {
            let request = self.encode(method, params);
            self.write(&request);
            self.read();
        }
        self
    }

    /// From the first byte of the request to the last byte of the reply.
    fn time_call(&mut self) -> Duration {
        let request = self.encode("tools/call", echo(1, Some(1)));
        let started = Instant::now();
        self.write(&request);
        let body = self.read();
        let elapsed = started.elapsed();
        verify(&result_in(&body), 1);
        elapsed
    }

    fn encode(&mut self, method: &str, params: Value) -> String {
        let mut message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        if !method.starts_with("notifications/") {
            self.last_id += 1;
            message["id"] = self.last_id.into();
        }
        let era = if self.stateless {
            message["params"]["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": {},
            });
            format!(
                "mcp-protocol-version: 2026-07-28\r\nmcp-method: {method}\r\nmcp-name: exec\r\n"
            )
        } else {
            let session = self.session.as_ref().map(|id| format!("mcp-session-id: {id}\r\n"));
            format!("mcp-protocol-version: 2025-11-25\r\n{}", session.unwrap_or_default())
        };
        let body = message.to_string();
        format!(
            "POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\n\
             content-type: application/json\r\naccept: application/json, text/event-stream\r\n\
             {era}content-length: {}\r\n\r\n{body}",
            body.len()
        )
    }

    fn write(&mut self, request: &str) {
        self.stream.get_mut().write_all(request.as_bytes()).expect("the gateway reads");
    }

    /// Waits for a whole response, and returns its body.
    fn read(&mut self) -> Vec<u8> {
        let status = read_line(&mut self.stream);
        assert!(status.starts_with("HTTP/1.1 2"), "{status}");
        let mut length = None;
        let mut body = Vec::new();
        while let Some((name, value)) = read_line(&mut self.stream).split_once(": ") {
            match name {
                "content-length" => length = value.parse().ok(),
                "mcp-session-id" => self.session = Some(value.into()),
                _ => {}
            }
        }
        if let Some(length) = length {
            self.read_into(&mut body, length);
            return body;
        }
        loop {
            let size = u64::from_str_radix(&read_line(&mut self.stream), 16).expect("a chunk size");
            self.read_into(&mut body, size);
            read_line(&mut self.stream);
            if size == 0 {
                return body;
            }
        }
    }

    fn read_into(&mut self, body: &mut Vec<u8>, length: u64) {
        (&mut self.stream).take(length).read_to_end(body).expect("a readable body");
    }
}

fn read_line(input: &mut impl BufRead) -> String {
    input.lines().next().expect("the gateway is running").expect("a line of text")
}
