//! The command that the tests have the server run.

use std::io::{Read, Write, stdin, stdout};
use std::net::TcpStream;
use std::os::windows::process::CommandExt;
use std::process::{Command, exit};

const CREATE_BREAKAWAY_FROM_JOB: u32 = 0x0100_0000;

pub fn act(words: &[String]) -> ! {
    let words = Vec::from_iter(words.iter().map(String::as_str));
    match words[..] {
        ["exit", code] => exit(code.parse::<u32>().unwrap() as i32),
        ["args", ..] => print!("{}", serde_json::json!(words[1..])),
        ["env"] => print!("{}", serde_json::Value::from_iter(std::env::vars())),
        ["directory"] => print!("{}", std::env::current_dir().unwrap().display()),
        ["copy"] => drop(std::io::copy(&mut stdin(), &mut stdout())),
        ["lines", count] => {
            let lines = (0..count.parse().unwrap()).map(|it: u32| format!("line {it}\n"));
            print!("{}", String::from_iter(lines));
        }
        // Each piece is in hexadecimal, and is written once a byte of input has come.
        ["pieces", ..] => words[1..].iter().for_each(|piece| {
            let byte = |at| u8::from_str_radix(&piece[at..at + 2], 16).unwrap();
            stdin().read_exact(&mut [0]).unwrap();
            stdout().write_all(&Vec::from_iter((0..piece.len()).step_by(2).map(byte))).unwrap();
            stdout().flush().unwrap();
        }),
        ["hold", address] => hold(address),
        // Its child asks to leave the job, and keeps the pipes.
        ["family", address] => {
            let mut child = Command::new(std::env::current_exe().unwrap());
            child.args(["act", "hold", address]).creation_flags(CREATE_BREAKAWAY_FROM_JOB);
            let started = child.spawn().or_else(|_| child.creation_flags(0).spawn());
            println!("started {}", started.unwrap().id());
            hold(address);
        }
        _ => panic!("no part {words:?}"),
    }
    stdout().flush().unwrap();
    exit(0)
}

/// Exits with the byte that the test sends.
fn hold(address: &str) {
    let mut link = TcpStream::connect(address).unwrap();
    link.write_all(&std::process::id().to_le_bytes()).unwrap();
    let mut code = [99];
    let _ = link.read(&mut code);
    exit(code[0].into())
}
