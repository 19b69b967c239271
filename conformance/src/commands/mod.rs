//! The subcommands.

mod compare;
mod contract;
mod init;
mod run;
mod subject;

use clap::CommandFactory;

pub use self::subject::Subject;
use crate::cli::{Cli, Command};

/// `Ok(false)` is a breach; an error is bad usage or a run that could not be made.
pub fn execute(command: Command) -> anyhow::Result<bool> {
    match command {
        Command::Run(options) => return run::run(&options),
        Command::Init(server) => init::init(&server)?,
        Command::List { markdown } => contract::list(markdown),
        Command::Explain { id } => contract::explain(&id)?,
        Command::Compare(options) => compare::compare(&options)?,
        Command::Bench(options) => crate::bench::bench(&options)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "shellproof", &mut script);
            crate::report::Console::Stdout.print_commands(&String::from_utf8_lossy(&script));
        }
    }
    Ok(true)
}
