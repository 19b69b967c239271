//! What the targets need from Linux: a crowd, and a server's footprint.

use std::fs;
use std::io::PipeWriter;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::Server;

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let value = text.lines().find_map(|line| line.strip_prefix(name))?;
    Some(value.trim_start_matches([' ', '\t', ':']))
}

pub fn children(pid: u32) -> Vec<u32> {
    let lists = of_each_thread(pid, "children").join(" ");
    lists.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

fn of_each_thread(pid: u32, file: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("a live process").flatten();
    threads.map(|thread| read(&format!("{}/{file}", thread.path().display()))).collect()
}

/// How many read calls a process has made, less those of the children that it has reaped.
pub fn reads(pid: u32) -> f64 {
    let count = |io: &String| field(io, "syscr").and_then(|count| count.parse::<f64>().ok());
    of_each_thread(pid, "io").iter().map(|io| count(io).expect("syscr")).sum()
}

pub fn processor_milliseconds(pid: u32) -> f64 {
    let nanoseconds = |figures: &String| figures.split(' ').next()?.parse::<f64>().ok();
    let threads = of_each_thread(pid, "schedstat");
    threads.iter().map(|figures| nanoseconds(figures).expect("a time") / 1e6).sum()
}

pub fn peak_resident_mib(pid: u32) -> f64 {
    mib(&read(&format!("/proc/{pid}/status")), "VmHWM:")
}

fn mib(text: &str, name: &str) -> f64 {
    let kib = field(text, name).and_then(|value| value.strip_suffix(" kB"));
    kib.and_then(|kib| kib.parse::<f64>().ok()).expect(name) / 1024.0
}

/// Of an idle server and its children together.
pub struct Footprint {
    pub mib: f64,
    /// Heap and stack. The rest is code, whose share depends on what else is running.
    pub anonymous_mib: f64,
    pub descriptors: usize,
}

impl Footprint {
    pub fn of(server: &mut Server) -> anyhow::Result<Self> {
        // Once it answers, it has tidied up after the last call.
        server.ask("ping", &json!({}))?;
        let mut footprint = Self { mib: 0.0, anonymous_mib: 0.0, descriptors: 0 };
        for pid in children(server.pid()).into_iter().chain([server.pid()]) {
            let memory = read(&format!("/proc/{pid}/smaps_rollup"));
            footprint.mib += mib(&memory, "Pss:");
            footprint.anonymous_mib += mib(&memory, "Pss_Anon:");
            footprint.descriptors += fs::read_dir(format!("/proc/{pid}/fd")).expect("ours").count();
        }
        Ok(footprint)
    }
}

/// Idle processes. Each reads a pipe of ours, so none can outlive the benchmark.
pub struct Bystanders(Option<PipeWriter>, Vec<Child>);

impl Bystanders {
    pub fn start(count: usize) -> Self {
        let (reader, writer) = std::io::pipe().expect("a pipe");
        let mut cat = Command::new("cat");
        cat.stdin(reader).stdout(Stdio::null());
        let started: Result<_, _> = (0..count).map(|_| cat.spawn()).collect();
        Self(Some(writer), started.expect("room for the bystanders under `ulimit -u`"))
    }
}

impl Drop for Bystanders {
    fn drop(&mut self) {
        drop(self.0.take());
        for bystander in &mut self.1 {
            let _ = bystander.wait();
        }
    }
}
