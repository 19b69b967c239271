//! The command line: its options, and one file for each subcommand.

mod bench;
mod code;
mod compare;
mod elsewhere;
mod explain;
mod host;
mod init;
mod list;
mod options;
mod rerun;
mod run;
mod secrets;
mod select;
mod server;
mod standards;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::options::{Cli, Command};
pub use self::server::REFERENCE_SERVER;
use crate::base::console::{Console, complain};
use crate::base::inert::inert;
use crate::base::interrupt::interrupting_signal;
use crate::base::secrets::redact;

pub fn main() -> ExitCode {
    // A panic's message may quote a server.
    std::panic::set_hook(Box::new(|panic| complain(&panic.to_string())));
    let outcome = execute(parse().command);
    if let Some(signal) = interrupting_signal() {
        complain("interrupted; everything that was started has been ended");
        return ExitCode::from(128 + signal as u8);
    }
    outcome.unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        ExitCode::from(2)
    })
}

/// An error in the usage may quote a secret.
fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|error| {
        if !error.use_stderr() {
            error.exit();
        }
        let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
        secrets::note_words(&words.collect::<Vec<_>>());
        Console::Stderr.print(&inert(&redact(&error.to_string())));
        std::process::exit(error.exit_code())
    })
}

/// An error is bad usage, or a run that could not be made.
fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run(options) => return run::run(*options),
        Command::Init(server) => init::init(&server)?,
        Command::List { markdown } => list::list(markdown),
        Command::Explain(options) => explain::explain(&options)?,
        Command::Compare(options) => compare::compare(&options)?,
        Command::Bench(options) => bench::bench(&options)?,
        Command::Probe { output } => elsewhere::write_probe(&output)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "shellproof", &mut script);
            Console::Stdout.print_commands(&String::from_utf8_lossy(&script));
        }
    }
    Ok(ExitCode::SUCCESS)
}
