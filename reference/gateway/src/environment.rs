//! Keeps tokens out of every environment that a command could read.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use nix::libc;

use crate::token::Token;

pub const TOKEN_VARIABLE: &str = "SHELLPROOF_TOKEN";

pub type Environment = Vec<(OsString, OsString)>;

/// Reads the token and blanks it where it stands. Removing the variable would not do: `ps e` and
/// /proc show a process's first environment to any local command.
///
/// Call it first in `main`, before there is another thread.
pub fn take_token() -> Option<OsString> {
    let token = std::env::var_os(TOKEN_VARIABLE)?;
    let name = std::ffi::CString::new(TOKEN_VARIABLE).ok()?;
    // SAFETY: no other thread exists. The variable is set, so `getenv` returns its value, which
    // is `token.len()` bytes long and lies in the writable block that `execve` filled.
    unsafe { libc::getenv(name.as_ptr()).write_bytes(0, token.len()) };
    Some(token)
}

/// Takes out the token variable, and any other that holds a copy of a token.
pub fn withhold(tokens: &[Token], environment: &mut Environment) {
    environment.retain(|(name, value)| {
        name != TOKEN_VARIABLE && !tokens.iter().any(|token| token.appears_in(value.as_bytes()))
    });
}
