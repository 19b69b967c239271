//! The defaults that depend on the platform.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

pub const SHELL: &str = if cfg!(windows) { "cmd.exe" } else { "/bin/sh" };

#[cfg(not(windows))]
pub const INHERITED: &[&str] =
    &["PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TERM", "TMPDIR"];
#[cfg(windows)]
#[rustfmt::skip]
pub const INHERITED: &[&str] = &[
    "PATH", "PATHEXT", "SystemRoot", "SystemDrive", "windir", "ComSpec", "TEMP", "TMP", "OS",
    "HOME", "HOMEDRIVE", "HOMEPATH", "USERPROFILE", "USERNAME", "USERDOMAIN", "COMPUTERNAME",
    "APPDATA", "LOCALAPPDATA", "ALLUSERSPROFILE", "PUBLIC", "ProgramData", "ProgramFiles",
    "ProgramFiles(x86)", "ProgramW6432", "CommonProgramFiles", "CommonProgramFiles(x86)",
    "CommonProgramW6432", "PSModulePath", "NUMBER_OF_PROCESSORS", "PROCESSOR_ARCHITECTURE", "LANG",
    "LC_ALL", "TZ", "TERM",
];

/// The shells to look for, best first, unless the user names one. On Windows a preset's `bash` is
/// passed over: it is most often WSL's, whose processes no job object holds.
pub fn shells(of_preset: Option<&str>) -> Vec<&str> {
    if cfg!(windows) { vec!["pwsh", "powershell", "cmd"] } else { Vec::from_iter(of_preset) }
}

/// What stands before a command, and what a model must know of that shell.
pub fn ways_of(shell: &str) -> (&'static [&'static str], &'static str) {
    const POWERSHELL: &[&str] = &["-NoLogo", "-NoProfile", "-NonInteractive", "-Command"];
    let shell = Path::new(shell);
    let is =
        |name| cfg!(windows) && shell.file_stem().is_some_and(|it| it.eq_ignore_ascii_case(name));
    match () {
        () if is("cmd") => (&["/d", "/s", "/c"], " (not PowerShell or bash; one line only)"),
        () if is("pwsh") => (POWERSHELL, " (PowerShell 7)"),
        () if is("powershell") => (POWERSHELL, " (PowerShell 5.1, which has no &&)"),
        () if is("bash") || shell.ends_with("bash") => (&["-c"], ""),
        () => (&["-c"], " (not bash)"),
    }
}

/// A variable's name as the system compares it.
pub fn folded(name: &str) -> Cow<'_, str> {
    if cfg!(windows) { name.to_ascii_uppercase().into() } else { name.into() }
}

/// Replaces any variable that the system takes for the same.
pub fn set_variable(env: &mut BTreeMap<OsString, OsString>, name: &str, value: &str) {
    if cfg!(windows) {
        env.retain(|other, _| !other.eq_ignore_ascii_case(name));
    }
    env.insert(name.into(), value.into());
}
