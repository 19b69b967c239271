//! All of the harness's `unsafe` on Windows.

use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::process::Child;
use std::time::Duration;

use shellproof_probe::os::signal::SIGINT;
use windows_sys::Win32::Foundation::{
    FILETIME, HANDLE, STATUS_INFO_LENGTH_MISMATCH, UNICODE_STRING,
};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::JobObjects::TerminateJobObject;
use windows_sys::Win32::System::Threading::{
    GetSystemTimes, OpenProcess, PROCESS_TERMINATE, TerminateProcess,
};

use crate::base::trouble;

#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> i32;
    fn NtQuerySystemInformation(class: u32, to: *mut u8, length: u32, needed: &mut u32) -> i32;
}

/// The start of `SYSTEM_PROCESS_INFORMATION`, whose parent and times `windows-sys` leaves unnamed.
#[repr(C)]
struct Entry {
    to_the_next: u32,
    threads: u32,
    _counters: [u64; 3],
    started: u64,
    times: [u64; 2],
    name: UNICODE_STRING,
    _priority: i32,
    pid: usize,
    parent: usize,
    handles: u32,
    _session: u32,
    _sizes: [usize; 3],
    _page_faults: u32,
    peak_memory: usize,
}

pub struct Listed {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    pub started: u64,
    pub time_run: Duration,
    pub handles: u32,
    pub peak_memory: u64,
}

/// The live processes. A table that cannot be read must not pass for one from which they have gone.
pub fn process_table() -> Vec<Listed> {
    const PROCESSES: u32 = 5;
    let mut needed = 256 << 10;
    let buffer = loop {
        // In words, which the call wants aligned, and with room for new processes.
        let mut buffer = vec![0u64; needed as usize / 4];
        let (start, length) = (buffer.as_mut_ptr().cast(), size_of_val(&*buffer) as u32);
        // SAFETY: the buffer has the length that is given.
        match unsafe { NtQuerySystemInformation(PROCESSES, start, length, &mut needed) } {
            0.. => break buffer,
            STATUS_INFO_LENGTH_MISMATCH => needed = needed.max(length),
            status => {
                trouble::note(format!("the process table cannot be read: status {status:#x}"));
                return Vec::new();
            }
        }
    };
    let (mut table, mut offset) = (Vec::new(), 0);
    loop {
        // SAFETY: the system has put an entry at each offset, and its name in the same buffer.
        let (entry, name) = unsafe {
            let entry = buffer.as_ptr().byte_add(offset).cast::<Entry>().read_unaligned();
            let (name, length) = (entry.name.Buffer, usize::from(entry.name.Length) / 2);
            (entry, if length == 0 { &[] } else { std::slice::from_raw_parts(name, length) })
        };
        table.extend((entry.threads > 0).then(|| Listed {
            pid: entry.pid as u32,
            parent: entry.parent as u32,
            name: String::from_utf16_lossy(name),
            started: entry.started,
            time_run: Duration::from_micros((entry.times[0] + entry.times[1]) / 10),
            handles: entry.handles,
            peak_memory: entry.peak_memory as u64,
        }));
        if entry.to_the_next == 0 {
            return table;
        }
        offset += entry.to_the_next as usize;
    }
}

/// Turns Ctrl-C and its kin into a flag, so that the harness can clean up.
pub fn catch_interrupts() {
    extern "system" fn note(_event: u32) -> i32 {
        crate::base::interrupt::note(SIGINT);
        1
    }
    // SAFETY: the handler only sets an atomic.
    unsafe { SetConsoleCtrlHandler(Some(note), 1) };
}

/// std keeps the handle of a child's thread to itself, so `ResumeThread` is out of reach.
pub fn resume(child: &Child) -> io::Result<()> {
    // SAFETY: the handle is open.
    match unsafe { NtResumeProcess(child.as_raw_handle()) } {
        0.. => Ok(()),
        status => Err(io::Error::other(format!("cannot resume it: status {status:#x}"))),
    }
}

pub fn terminate_job(job: &win32job::Job) {
    // SAFETY: the handle is open.
    unsafe { TerminateJobObject(job.handle() as HANDLE, 1) };
}

pub fn terminate_process(pid: u32) {
    // SAFETY: the first call returns a new handle or null, and the second gets an open one.
    unsafe {
        let opened = HandleOrNull::from_raw_handle(OpenProcess(PROCESS_TERMINATE, 0, pid));
        if let Ok(process) = OwnedHandle::try_from(opened) {
            TerminateProcess(process.as_raw_handle(), 1);
        }
    }
}

/// Idle, in the kernel, and in programs.
pub fn system_times() -> Option<[u64; 3]> {
    let mut times = [FILETIME::default(); 3];
    let [idle, kernel, user] = &mut times;
    // SAFETY: each may be written.
    let is_known = unsafe { GetSystemTimes(idle, kernel, user) } != 0;
    let ticks = |it: FILETIME| u64::from(it.dwHighDateTime) << 32 | u64::from(it.dwLowDateTime);
    is_known.then(|| times.map(ticks))
}
