//! Turns a list of arguments into the one line that a Windows program gets.

use std::io;
use std::os::windows::io::OwnedHandle;
use std::os::windows::process::CommandExt;
use std::process::{Command, Stdio};

use crate::{Directory, Environment, find_program};

/// It stands on the script's first line, so that errors give the script's own line numbers.
const POWERSHELL_OPENING: &str = "$ProgressPreference = 'SilentlyContinue'; \
    try { $OutputEncoding = [Text.UTF8Encoding]::new($false); \
    [Console]::OutputEncoding = $OutputEncoding; [Console]::InputEncoding = $OutputEncoding } \
    catch {}; ";
/// `-Command` would turn every failure into 1. The blank line ends a continued one.
const POWERSHELL_CLOSING: &str =
    "\n\nif (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE }; exit 1 }";

pub struct Launch<'a> {
    pub argv: &'a [String],
    pub env: &'a Environment,
    pub directory: &'a Directory,
    /// Without one, it reads nothing.
    pub stdin: Option<&'a OwnedHandle>,
    pub output: [&'a OwnedHandle; 2],
}

impl Launch<'_> {
    pub(crate) fn command(&self) -> io::Result<Command> {
        let program = find_program(&self.argv[0], self.env, self.directory)?;
        let mut command = Command::new(&program);
        command.env_clear().envs(self.env).current_dir(&self.directory.path);
        let stdin = self.stdin.map(OwnedHandle::try_clone).transpose()?;
        command.stdin(stdin.map_or_else(Stdio::null, Stdio::from));
        command.stdout(self.output[0].try_clone()?).stderr(self.output[1].try_clone()?);
        let name = program.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        match &*name {
            "cmd" => give_to_cmd(&mut command, &self.argv[1..])?,
            "powershell" | "pwsh" => give_to_powershell(&mut command, &self.argv[1..]),
            _ => drop(command.args(&self.argv[1..])),
        }
        Ok(command)
    }
}

/// The arguments up to `flag`, and the one script that follows it.
fn split_script<'a>(args: &'a [String], flag: &str) -> Option<(&'a [String], &'a str)> {
    let (script, flags) = args.split_last()?;
    flags.last()?.eq_ignore_ascii_case(flag).then_some((flags, script))
}

fn give_to_cmd(command: &mut Command, args: &[String]) -> io::Result<()> {
    let script = split_script(args, "/c").map(|(flags, it)| (flags, it.trim_matches(['\r', '\n'])));
    let (words, line) = script.unwrap_or((args, ""));
    if words.iter().map(String::as_str).chain([line]).any(|it| it.contains(['\r', '\n'])) {
        let reason = "cmd would drop all after the first line; join the lines with &&, or put \
                      them in a .cmd file";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
    }
    command.args(words);
    if script.is_some() {
        // It knows no backslash escapes, and takes off the outer quotes itself.
        command.raw_arg(format!("\"{line}\""));
    }
    Ok(())
}

fn give_to_powershell(command: &mut Command, args: &[String]) {
    // A dash stands for a script on stdin.
    match split_script(args, "-Command").filter(|(_, script)| *script != "-") {
        Some((flags, script)) => {
            command.args(flags).arg(format!("{POWERSHELL_OPENING}{script}{POWERSHELL_CLOSING}"))
        }
        None => command.args(args),
    };
}
