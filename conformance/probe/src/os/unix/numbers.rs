//! The system's constants. The program cannot take them from the `libc` crate.

macro_rules! numbers {
    ($($name:ident = $linux:expr, $elsewhere:expr;)*) => {
        $(pub const $name: i32 = if cfg!(target_os = "linux") { $linux } else { $elsewhere };)*

        #[test]
        fn they_are_this_systems() {
            $(assert_eq!(i64::from($name), libc::$name as i64, stringify!($name));)*
        }
    };
}

numbers! {
    SIGHUP = 1, 1;
    SIGINT = 2, 2;
    SIGQUIT = 3, 3;
    SIGKILL = 9, 9;
    SIGSEGV = 11, 11;
    SIGPIPE = 13, 13;
    SIGTERM = 15, 15;
    SIGCHLD = 17, 20;
    SIGCONT = 18, 19;
    SIGSTOP = 19, 17;
    SIGXFSZ = 25, 25;
    SIG_SETMASK = 2, 3;
    F_GETFD = 1, 1;
    F_SETFD = 2, 2;
    F_GETFL = 3, 3;
    F_SETFL = 4, 4;
    F_SETOWN = 8, 6;
    FD_CLOEXEC = 1, 1;
    O_WRONLY = 1, 1;
    O_NOCTTY = 0x100, 0x20000;
    O_NONBLOCK = 0x800, 4;
    O_ASYNC = 0x2000, 0x40;
    FIONREAD = 0x541b, 0x4004667f;
    TIOCOUTQ = 0x5411, 0x40047473;
    TIOCSCTTY = 0x540e, 0x20007461;
    POLLIN = 1, 1;
    POLLOUT = 4, 4;
    RLIMIT_CORE = 4, 4;
    P_ALL = 0, 0;
    P_PID = 1, 1;
    CLD_EXITED = 1, 1;
    WNOHANG = 1, 1;
    WEXITED = 4, 4;
    WNOWAIT = 0x1000000, 0x20;
}
