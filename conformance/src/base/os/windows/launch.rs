//! A reaper is a thread here, with a job object for its server. The system closes that with the
//! harness, and so ends all that is in it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::os::windows::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use shellproof_probe::os::Socket;
use shellproof_probe::reaper::{News, Order, Start};
use shellproof_probe::wire::{receive, send};
use win32job::{ExtendedLimitInfo, Job};
use windows_sys::Win32::Foundation::ERROR_FILE_NOT_FOUND;
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, CREATE_SUSPENDED};

use super::{Pid, sys};
use crate::base::sync::lock;
use crate::base::{clock, trouble};

/// By reaper. Its thread holds a second reference.
static JOBS: Mutex<BTreeMap<Pid, Arc<Job>>> = Mutex::new(BTreeMap::new());

/// Returns it, and the socket to it.
pub fn start_reaper(_program: &Path, stdio: [File; 3]) -> io::Result<(Pid, Socket)> {
    static NEXT: AtomicI32 = AtomicI32::new(-1);
    let (ours, theirs) = Socket::pair()?;
    let (reaper, job) = (Pid::from_raw(NEXT.fetch_sub(1, SeqCst)), Arc::new(ending_on_close()?));
    lock(&JOBS).insert(reaper, job.clone());
    trouble::spawn_thread(move || drop(serve(&theirs, &job, stdio)))?;
    Ok((reaper, ours))
}

fn serve(socket: &Socket, job: &Job, stdio: [File; 3]) -> io::Result<()> {
    send(socket, &News::Ready)?;
    let Some(Order::Start(start)) = receive(socket) else { return Ok(()) };
    let mut server = match launch(&start, job, stdio) {
        Ok(server) => server,
        Err(error) => return send(socket, &News::CannotStart(error.raw_os_error().unwrap_or(87))),
    };
    send(socket, &News::Started(server.id() as i32))?;
    let (is_running, has_exited) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, move || {
            let code = server.wait().ok().and_then(|status| status.code());
            drop((code.map(|code| send(socket, &News::Exited(code))), is_running));
        })?;
        // The end of its stdin has asked it to go. If it does, a daemon that it leaves may stay.
        if receive::<Order>(socket).is_none()
            || has_exited.recv_timeout(start.grace) == Err(RecvTimeoutError::Timeout)
        {
            empty(job);
        }
        io::Result::Ok(())
    })?;
    send(socket, &News::Dismissed)
}

/// On a hidden console of its own, which the user's Ctrl-C does not reach.
fn launch(start: &Start, job: &Job, [stdin, stdout, stderr]: [File; 3]) -> io::Result<Child> {
    // `npx` is `npx.cmd`, which only PATHEXT finds.
    let missing = |_| io::Error::from_raw_os_error(ERROR_FILE_NOT_FOUND as i32);
    let given = start.env.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(b"PATH"));
    let path = given.map(|(_, path)| super::os_str(path).into()).or(std::env::var_os("PATH"));
    let program = which::which_in(&start.argv[0], path, std::env::current_dir()?);
    let mut command = Command::new(program.map_err(missing)?);
    command.args(&start.argv[1..]).stdin(stdin).stdout(stdout).stderr(stderr);
    command.envs(start.env.iter().map(|(name, value)| (super::os_str(name), super::os_str(value))));
    let mut server = command.creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW).spawn()?;
    let joined = job.assign_process(server.as_raw_handle() as isize).map_err(io::Error::from);
    joined.and_then(|()| sys::resume(&server)).inspect_err(|_| _ = server.kill())?;
    Ok(server)
}

fn ending_on_close() -> io::Result<Job> {
    Ok(Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?)
}

/// It covers the instant between a server's creation and its own job.
pub(super) fn end_descendants_with_this_process() {
    static OURS: OnceLock<io::Result<Job>> = OnceLock::new();
    OURS.get_or_init(|| ending_on_close().inspect(|job| _ = job.assign_current_process()));
}

fn is_empty(job: &Job) -> bool {
    job.query_process_id_list().is_ok_and(|members| members.is_empty())
}

fn empty(job: &Job) {
    sys::terminate_job(job);
    let began = Instant::now();
    while !is_empty(job) && began.elapsed() < clock::chore_limit() {
        std::thread::sleep(clock::poll_interval() / 4);
    }
}

/// All that its server has started, and that still runs.
pub(super) fn below(reaper: Pid) -> Vec<Pid> {
    let members = lock(&JOBS).get(&reaper).and_then(|job| job.query_process_id_list().ok());
    members.into_iter().flatten().map(|pid| Pid::from_raw(pid as i32)).collect()
}

pub fn is_below(process: Pid, reaper: Pid) -> bool {
    below(reaper).contains(&process)
}

/// Forgets a reaper that has nothing left to do, and says so.
pub fn has_ended(reaper: Pid) -> bool {
    let mut jobs = lock(&JOBS);
    let is_over = jobs.get(&reaper).is_none_or(|job| Arc::strong_count(job) == 1 && is_empty(job));
    if is_over {
        jobs.remove(&reaper);
    }
    is_over
}

pub fn await_end(reaper: Pid) {
    let job = lock(&JOBS).remove(&reaper);
    job.iter().for_each(|job| empty(job));
}

pub fn exit_status(code: i32) -> ExitStatus {
    ExitStatus::from_raw(code as u32)
}

/// The end that reads, and the one that writes. Only a row that needs POSIX asks for a socket.
pub fn channel(is_a_socket: bool) -> io::Result<(File, File)> {
    if is_a_socket {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let (reader, writer) = io::pipe()?;
    Ok((OwnedHandle::from(reader).into(), OwnedHandle::from(writer).into()))
}

/// Only a row that needs POSIX asks for one.
pub struct Terminal {
    pub path: String,
}

impl Terminal {
    pub fn open() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
