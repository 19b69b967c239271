//! What a check needs, as data. The plan skips a check whose needs cannot be met, and the lab
//! launches its server to meet the rest.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Posix,
    ArgumentList,
    Shell,
    Stdin,
    Env,
    Directory,
    OutputSchema,
    TimeoutArgument,
    OptionalTimeout,
    /// Of any length: the check chooses it case by case.
    Timeout,
    ShortTimeout,
    /// A short timeout where one can be set. The check runs in any case.
    ShortTimeoutIfAny,
    /// A cap of about this many bytes where one can be set. The check runs in any case.
    CapIfAny(usize),
    KnownCap,
    ExactCap(usize),
    /// Commands see the files that the check makes.
    Folder,
    Root,
    SymlinkedRoot,
    Stdio,
    Http,
    CancelNotification,
    OwnServer,
    Config,
    /// A part of `{before}`, such as `before.restart.delay`, that the config template must take.
    Setting(&'static str),
    Gate,
    HttpReadiness,
    Terminal,
    /// Unmet only where a stop tool stands in for a timeout.
    NoStopInstead,
    NoTerminal,
    ClosedStdin,
    NoScreen,
    Status,
    JobStatus,
    OpenCall,
    EndsWithLeader,
    EndsWithServer,
    Detaching,
    TimedJobs,
    ClearingUp,
    /// As `ClearingUp`, but the check runs in any case.
    ClearingUpIfAny,
    Handle,
    /// As `Handle`, but also one by which nothing could be read.
    NamedJob,
    List,
    Wait,
    Stop,
    Input,
    Session,
    Close,
    /// A variable that the server is set up to give to every command.
    ConfiguredVariable(&'static str),
    /// A name and a value in the server's own environment.
    ServerVariable(&'static str, &'static str),
}

impl Need {
    /// Its name on the contract page, and what that means.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Posix => ("POSIX", "Signals, sessions and descriptors, which Windows lacks."),
            Self::ArgumentList => ("argv", "A tool that takes an argument list."),
            Self::Shell => ("shell", "A tool whose command a shell reads."),
            Self::Stdin => ("stdin", "An argument for stdin."),
            Self::Env => ("env", "An argument for variables."),
            Self::Directory => (
                "directory",
                "An argument for the directory, and a root unless the scratch folder is accepted.",
            ),
            Self::OutputSchema => ("output schema", "A tool that declares one."),
            Self::TimeoutArgument => ("timeout argument", "A timeout that is set per call."),
            Self::OptionalTimeout => ("optional timeout", "A call that can leave out its timeout."),
            Self::Timeout => ("timeout", "A way to set a timeout, per call or at launch."),
            Self::ShortTimeout => ("short timeout", "A timeout of 1 s, per call or at launch."),
            Self::ShortTimeoutIfAny => {
                ("(short timeout)", "A timeout of 1 s if one can be set; the row runs in any case.")
            }
            Self::CapIfAny(_) => {
                ("(cap)", "A cap of the row's choice if it can be set; the row runs in any case.")
            }
            Self::KnownCap => ("known cap", "A cap that can be set, is declared or was measured."),
            Self::ExactCap(_) => ("exact cap", "A cap that can be set to the case's own."),
            Self::Folder => (
                "folder",
                "Commands that share the harness's folder. A directory, a root and a config need \
                 that too.",
            ),
            Self::Root => ("root", "A known directory that commands are confined to."),
            Self::SymlinkedRoot => ("symlinked root", "`{dir}` as the root, given as a symlink."),
            Self::Stdio => ("stdio", "A server on stdio."),
            Self::Http => ("HTTP", "A server at a `--url`."),
            Self::CancelNotification => {
                ("cancel message", "A cancellation that is a message, and not a disconnect.")
            }
            Self::OwnServer => (
                "own server",
                "A server that shellproof launches for this row, which signals or inspects it.",
            ),
            Self::Config => ("config", "`{config}`, for an own server with `before` commands."),
            Self::Setting(_) => ("setting", "A config template that takes the row's setting."),
            Self::Gate => ("gate", "Healthchecks in the config, and a tool that runs commands."),
            Self::HttpReadiness => ("HTTP readiness", "An adapter that declares it."),
            Self::Terminal => ("terminal", "The server is launched with a controlling terminal."),
            Self::NoStopInstead => {
                ("no stop instead", "A tool with a timeout, or with no stop tool in its place.")
            }
            Self::NoTerminal => ("pipes", "A tool without the terminal trait."),
            Self::ClosedStdin => {
                ("closed stdin", "No terminal, and no stdin that is always open for an input tool.")
            }
            Self::NoScreen => {
                ("no screen", "Results that hold output, and not a terminal's screen.")
            }
            Self::Status => {
                ("status", "A tool that gives exit statuses, which a bare terminal does not.")
            }
            Self::JobStatus => {
                ("job status", "Reading a job gives its status, and not only a terminal's text.")
            }
            Self::OpenCall => {
                ("open call", "A call that stays open for as long as its command runs.")
            }
            Self::EndsWithLeader => (
                "ends with leader",
                "A job ends when its first process exits, whatever its descendants do.",
            ),
            Self::Detaching => ("detaching", "A detached process does not keep its job running."),
            Self::TimedJobs => {
                ("timed jobs", "No declaration that the timeout is for the foreground only.")
            }
            Self::EndsWithServer => {
                ("ends with server", "No declaration that jobs outlive the server.")
            }
            Self::ClearingUp => (
                "clearing up",
                "After the command's exit its session is closed, or a job that holds its \
                 descendants is stopped. Only then is the row judged.",
            ),
            Self::ClearingUpIfAny => (
                "(clearing up)",
                "As for \"clearing up\", but the row also runs if no tool closes a session.",
            ),
            Self::Handle => ("handle", "A tool that can hand back a running job."),
            Self::NamedJob => {
                ("named job", "An argument that asks for a job, or a reply that names one.")
            }
            Self::List => ("list", "A call that lists the jobs."),
            Self::Wait => ("wait", "A call that waits for a job."),
            Self::Stop => ("stop", "A way to stop a job."),
            Self::Input => ("input", "A call that writes to a job's stdin."),
            Self::Session => ("session", "A tool whose commands go into a lasting shell."),
            Self::Close => ("close", "A call that closes a session."),
            Self::ConfiguredVariable(_) => (
                "configured variable",
                "The server is launched with a variable to give to commands.",
            ),
            Self::ServerVariable(..) => (
                "server variable",
                "The server is launched with a variable in its own environment.",
            ),
        }
    }
}
