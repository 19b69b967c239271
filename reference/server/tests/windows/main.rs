//! Drives the server on Windows. This program is also the command that the server runs, so it has
//! a `main` of its own. On other systems it has no tests.

#[cfg(windows)]
mod actor;
#[cfg(windows)]
mod commands;
#[cfg(windows)]
mod lives;
#[cfg(windows)]
mod support;

#[cfg(windows)]
fn main() -> std::process::ExitCode {
    let words = Vec::from_iter(std::env::args().skip(1));
    if words.first().is_some_and(|first| first == "act") {
        actor::act(&words[1..]);
    }
    let trial = |&(name, test): &support::Test| {
        libtest_mimic::Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    let tests = commands::TESTS.iter().chain(lives::TESTS).map(trial).collect();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), tests).exit_code()
}

#[cfg(not(windows))]
fn main() {}
