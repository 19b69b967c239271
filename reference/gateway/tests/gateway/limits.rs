//! Each stated limit refuses clearly, and the gateway carries on.

use serde_json::json;

use crate::support::*;

#[test]
fn the_body_is_bounded_with_or_without_a_length() {
    let gateway = Gateway::with([local()]);
    let client = gateway.client(Era::Stateless);
    let with_stdin = |bytes: usize| {
        let stdin = "x".repeat(bytes);
        client.tool("exec", json!({"server_id": 1, "cmd": "wc", "args": ["-c"], "stdin": stdin}))
    };
    let mut plain = with_stdin(8 << 20);
    plain.body += &" ".repeat((16 << 20) - plain.body.len());
    assert_eq!(stdout(&plain.send().result()).trim(), "8388608");
    plain.body.push(' ');
    let mut chunked = plain.clone().header("transfer-encoding", "chunked");
    chunked.body = format!("{:x}\r\n{}\r\n0\r\n\r\n", plain.body.len(), plain.body);
    for request in [plain, chunked] {
        let mut response = request.send().response();
        assert_eq!(response.status, 413);
        assert!(response.text().contains("16 MiB"));
    }
}

#[test]
fn a_request_of_tiny_values_is_refused_in_under_64_mib() {
    for era in Era::BOTH {
        let gateway = Gateway::with([local()]);
        let client = gateway.client(era);
        let with_args = |args: String| {
            let mut request = client.tool("exec", json!({"server_id": 1, "cmd": "x", "args": 777}));
            request.body = request.body.replace("777", &args);
            request.send().response()
        };
        let mut response = with_args(format!("[{}0]", r#"{"":0},"#.repeat(2_390_000)));
        assert_eq!(response.status, 413);
        assert!(response.text().contains("50000 values"));
        let in_a_string = with_args(format!(r#""[{}0]""#, r#"\"a\","#.repeat(2_000_000)));
        assert!(in_a_string.result().to_string().contains("50000 values"));
        assert!(status_mib(&gateway, "VmHWM:") < 64, "{} MiB", status_mib(&gateway, "VmHWM:"));
    }
}

#[test]
fn one_text_of_16_mib_takes_under_64_mib_wherever_it_stands() {
    let mut too_large = Vec::new();
    for (pointer, key, answer) in [
        ("", "id", "outside its arguments"),
        ("/params/_meta", "progressToken", "outside its arguments"),
        ("/params", "name", "outside its arguments"),
        ("/params/arguments", "cmd", "over the limit"),
        ("/params/arguments", "cwd", "over the limit"),
        ("/params/arguments", "stdin", "over the limit"),
        ("/params/arguments", "timeout_seconds", "expected a whole number"),
        ("/params/arguments/env", "A", "over the limit"),
        ("/params/arguments", "HERE", "unknown argument"),
    ] {
        let gateway = Gateway::with([local()]);
        let arguments = json!({"server_id": 1, "cmd": "true", "env": {}});
        let params = json!({"name": "exec", "arguments": arguments, "_meta": {}});
        let mut request = gateway.client(Era::Sessions).request("tools/call", params);
        let mut body: serde_json::Value = serde_json::from_str(&request.body).unwrap();
        body.pointer_mut(pointer).unwrap()[key] = if key == "HERE" { "" } else { "HERE" }.into();
        // With an escape, a parser needs one copy more.
        let text = r"\n".to_owned() + &"x".repeat((16 << 20) - 1000);
        request.body = body.to_string().replace("HERE", &text);
        let reply = request.send().response().text();
        assert!(reply.contains(answer), "{key}: {reply:.300}");
        // Less its code, which is large when unoptimised.
        let peak = status_mib(&gateway, "VmHWM:") - status_mib(&gateway, "RssFile:");
        too_large.extend((peak >= 64).then_some((key, peak)));
    }
    assert_eq!(too_large, []);
}

fn status_mib(gateway: &Gateway, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", gateway.pid())).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    value.trim_end_matches("kB").trim().parse::<usize>().unwrap() >> 10
}

#[test]
fn malformed_requests_are_refused() {
    let gateway = Gateway::with([local()]);
    let client = gateway.client(Era::Stateless);
    let [mut elsewhere, mut garbled] = [(); 2].map(|()| client.request("tools/list", json!({})));
    elsewhere.line = "POST /";
    assert_eq!(elsewhere.status(), 404);
    garbled.body = "{".into();
    assert_eq!(garbled.status(), 400);
    assert_eq!(stdout(&client.exec(script(1, "echo hi"))), "hi\n");
}

#[test]
fn the_head_is_bounded_in_bytes_and_in_headers() {
    let gateway = Gateway::with([local()]);
    let ping = gateway.client(Era::Plain).request("ping", json!({})).header("cookie", "");
    let room = (64 << 10) - ping.head().len();
    for (bytes, status) in [(room, 200), (room + 1, 431), (4 * room, 431)] {
        assert_eq!(ping.clone().header("cookie", &"x".repeat(bytes)).status(), status, "{bytes}");
    }
    let room = 100 - (ping.head().lines().count() - 2);
    for (count, status) in [(room, 200), (room + 1, 431)] {
        assert_eq!(ping.clone().header("cookie", &"\r\na: b".repeat(count)).status(), status);
    }
}

#[test]
fn json_may_be_nested_127_deep() {
    let gateway = Gateway::with([local()]);
    let ping = gateway.client(Era::Plain).request("ping", json!({"deep": "here"}));
    for (depth, status) in [(127, 200), (128, 400)] {
        let arrays = "[".repeat(depth - 2) + &"]".repeat(depth - 2);
        let body = ping.body.replace("\"here\"", &arrays);
        assert_eq!(http::Request { body, ..ping.clone() }.status(), status);
    }
}

#[test]
fn sessions_are_bounded() {
    let gateway = Gateway::with([local()]);
    let client = gateway.client(Era::Sessions);
    (1..1024).for_each(|_| assert_eq!(client.initialize().status(), 200));
    let mut response = client.initialize().send().response();
    assert_eq!(response.status, 429);
    assert!(response.text().contains("the limit is 1024"));
    client.end_session();
    assert_eq!(client.initialize().status(), 200);
}

#[test]
fn calls_are_bounded_for_each_server() {
    let mut hanging = wrapped("cat >/dev/null");
    hanging["connect_timeout_seconds"] = 200.into();
    let gateway = Gateway::with([hanging, local()]);
    let client = gateway.client(Era::Sessions);
    // A session takes its requests in order, and each has been taken once its headers are back.
    let send = || client.tool("exec", script(1, "true")).send().response();
    (0..512).for_each(|_| assert_eq!(send().status, 200));
    assert!(error_text(&send().result(), "busy").contains("the limit is 512"));
    assert_eq!(stdout(&client.exec(script(2, "echo fine"))), "fine\n");
}

#[test]
fn connections_are_bounded() {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};

    let (soft, hard) = getrlimit(RLIMIT_NOFILE).unwrap();
    setrlimit(RLIMIT_NOFILE, soft.max(8192), hard).expect("room for 8192 descriptors");
    let gateway = Gateway::with([local()]);
    let connect = || std::net::TcpStream::connect(&gateway.address).unwrap();
    let _idle: Vec<_> = (0..4096).map(|_| connect()).collect();
    let one_more = connect();
    one_more.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut response = http::Pending(std::io::BufReader::new(one_more)).response();
    assert_eq!(response.status, 503);
    assert_eq!(response.headers["retry-after"], "1");
    assert!(response.text().contains("the limit is 4096"));
}
