//! Just enough HTTP/1.1: one request a connection, and a JSON or SSE reply read as it comes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::PATIENCE;

#[derive(Clone)]
pub struct Request {
    pub address: String,
    pub line: &'static str,
    pub headers: BTreeMap<&'static str, String>,
    pub body: String,
}

/// A request that has been sent. Dropping it disconnects.
pub struct Pending(pub BufReader<TcpStream>);

pub struct Response {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    stream: BufReader<TcpStream>,
    unparsed: Vec<u8>,
}

impl Request {
    pub fn new(address: &str, body: String) -> Self {
        Self { address: address.into(), line: "POST /mcp", headers: BTreeMap::new(), body }
            .header("host", address)
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.into());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    pub fn send(&self) -> Pending {
        self.open(self.head() + &self.body)
    }

    /// Returns once the gateway has admitted the request and waits for its body.
    pub fn send_head(&self) -> Pending {
        let mut pending = self.open(self.clone().header("expect", "100-continue").head());
        let mut interim = String::new();
        (0..2).for_each(|_| drop(pending.0.read_line(&mut interim)));
        assert_eq!(interim, "HTTP/1.1 100 Continue\r\n\r\n");
        pending
    }

    pub fn head(&self) -> String {
        let mut text = format!("{} HTTP/1.1\r\nconnection: close\r\n", self.line);
        if !self.headers.contains_key("transfer-encoding") {
            text += &format!("content-length: {}\r\n", self.body.len());
        }
        text.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        text + "\r\n"
    }

    fn open(&self, text: String) -> Pending {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        Pending(BufReader::new(stream))
    }

    pub fn status(&self) -> u16 {
        self.send().response().status
    }
}

impl Pending {
    pub fn response(self) -> Response {
        let Self(mut stream) = self;
        let mut head =
            (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let status = head.next().unwrap().split(' ').nth(1).unwrap().parse().unwrap();
        let pair = |line: String| line.split_once(": ").map(|(a, b)| (a.into(), b.into()));
        let headers = head.filter_map(pair).collect();
        Response { status, headers, stream, unparsed: Vec::new() }
    }

    pub fn result(self) -> Value {
        self.response().result()
    }
}

impl Response {
    pub fn text(&mut self) -> String {
        std::io::read_to_string(&mut self.stream).unwrap()
    }

    pub fn message(&mut self) -> Option<Value> {
        if self.headers["content-type"] != "text/event-stream" {
            let text = self.text();
            return (!text.is_empty()).then(|| serde_json::from_str(&text).expect(&text));
        }
        loop {
            let mut line = String::new();
            if self.unparsed.contains(&b'\n') {
                self.unparsed.as_slice().read_line(&mut line).unwrap();
                self.unparsed.drain(..line.len());
                if let Some(json) = line.strip_prefix("data:") {
                    return Some(serde_json::from_str(json).unwrap());
                }
            } else if !self.read_chunk() {
                return None;
            }
        }
    }

    fn read_chunk(&mut self) -> bool {
        let mut line = String::new();
        self.stream.read_line(&mut line).unwrap();
        let size = u64::from_str_radix(line.trim(), 16).unwrap_or(0);
        (&mut self.stream).take(size).read_to_end(&mut self.unparsed).unwrap();
        self.stream.read_line(&mut line).unwrap();
        size > 0
    }

    pub fn result(mut self) -> Value {
        let mut messages = std::iter::from_fn(|| self.message());
        let mut reply = messages.find(|message| message.get("id").is_some()).expect("a reply");
        assert!(reply["result"].is_object(), "{reply}");
        reply["result"].take()
    }
}
