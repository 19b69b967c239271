//! One command's processes: a job object, from which nothing breaks away.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;

use tokio_util::sync::CancellationToken;
use win32job::ExtendedLimitInfo;
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, CREATE_SUSPENDED};

use crate::{Launch, sys};

/// To drop it ends all that is in it.
pub struct Job {
    object: win32job::Job,
    pub leader: u32,
    /// While it is open, no other process gets the leader's id.
    process: OwnedHandle,
    has_exited: CancellationToken,
}

impl Job {
    /// The leader is in the job before its first instruction.
    pub fn start(launch: Launch) -> io::Result<Self> {
        let object = ending_on_close()?;
        let flags = CREATE_SUSPENDED | CREATE_NO_WINDOW;
        let mut child = launch.command()?.creation_flags(flags).spawn()?;
        if let Err(error) = object.assign_process(child.as_raw_handle() as isize) {
            let _ = child.kill();
            return Err(error.into());
        }
        let process = child.as_handle().try_clone_to_owned()?;
        let job = Self { object, leader: child.id(), process, has_exited: Default::default() };
        let waiting = job.has_exited.clone().drop_guard();
        std::thread::Builder::new().spawn(move || drop((child.wait(), waiting)))?;
        sys::resume(job.process.as_handle())?;
        Ok(job)
    }

    /// Waits for the leader.
    pub async fn exited(&self) -> u32 {
        self.has_exited.cancelled().await;
        self.exit().unwrap_or(u32::MAX)
    }

    pub fn exit(&self) -> Option<u32> {
        sys::exit_code(self.process.as_handle())
    }

    /// The live processes, less the hosts of their hidden consoles.
    pub fn members(&self) -> io::Result<Vec<u32>> {
        let is_at_work = |pid: &u32| {
            sys::live_program(*pid).is_some_and(|it| {
                !it.to_lowercase().ends_with(r"\system32\conhost.exe") && *pid != self.leader
            })
        };
        let listed = self.object.query_process_id_list()?.into_iter().map(|pid| pid as u32);
        Ok(listed.filter(is_at_work).chain(self.exit().is_none().then_some(self.leader)).collect())
    }

    pub fn terminate(&self) {
        sys::terminate(&self.object);
    }
}

/// It covers the instant between a command's creation and its own job, too.
pub fn end_descendants_with_this_process() -> io::Result<()> {
    let object = ending_on_close()?;
    object.assign_current_process()?;
    // Only our own end may close it.
    object.into_handle();
    Ok(())
}

fn ending_on_close() -> io::Result<win32job::Job> {
    Ok(win32job::Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?)
}
