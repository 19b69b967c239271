//! All of this crate's `unsafe`: calls that neither std nor win32job offers.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, HandleOrNull, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{
    HANDLE, HANDLE_FLAG_INHERIT, MAX_PATH, SetHandleInformation, WAIT_OBJECT_0,
};
use windows_sys::Win32::Globalization::{CP_OEMCP, MB_ERR_INVALID_CHARS, MultiByteToWideChar};
use windows_sys::Win32::Storage::FileSystem::GetDiskFreeSpaceExW;
use windows_sys::Win32::System::JobObjects::TerminateJobObject;
use windows_sys::Win32::System::Pipes::PeekNamedPipe;
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;
use windows_sys::Win32::System::Threading::{
    GetExitCodeProcess, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE,
    QueryFullProcessImageNameW, WaitForSingleObject,
};

// std keeps the handle of a child's thread to itself, so `ResumeThread` is out of reach.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> i32;
}

pub fn resume(process: BorrowedHandle) -> io::Result<()> {
    // SAFETY: the handle is open.
    match unsafe { NtResumeProcess(process.as_raw_handle()) } {
        0.. => Ok(()),
        status => Err(io::Error::other(format!("cannot resume it: status {status:#x}"))),
    }
}

pub fn terminate(job: &win32job::Job) {
    // SAFETY: the handle is open.
    unsafe { TerminateJobObject(job.handle() as HANDLE, 1) };
}

/// `None` while it runs. The code alone cannot tell, since a process may exit with 259.
pub fn exit_code(process: BorrowedHandle) -> Option<u32> {
    let (process, mut code) = (process.as_raw_handle(), 0);
    // SAFETY: the handle is open, and `code` may be written.
    let has_exited = unsafe {
        WaitForSingleObject(process, 0) == WAIT_OBJECT_0
            && GetExitCodeProcess(process, &mut code) != 0
    };
    has_exited.then_some(code)
}

/// The path of a live process's program. It is empty if we may not ask.
pub fn live_program(pid: u32) -> Option<String> {
    let access = PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE;
    // SAFETY: the call takes no pointers, and returns a new handle or null.
    let opened = unsafe { HandleOrNull::from_raw_handle(OpenProcess(access, 0, pid)) };
    let Ok(process) = OwnedHandle::try_from(opened) else {
        let is_denied = io::Error::last_os_error().kind() == io::ErrorKind::PermissionDenied;
        return is_denied.then(String::new);
    };
    let (mut path, mut length) = ([0; MAX_PATH as usize], MAX_PATH);
    // SAFETY: the buffer has the length that is given.
    unsafe {
        QueryFullProcessImageNameW(process.as_raw_handle(), 0, path.as_mut_ptr(), &mut length)
    };
    let path = path.split(|unit| *unit == 0).next().unwrap_or_default();
    exit_code(process.as_handle()).is_none().then(|| String::from_utf16_lossy(path))
}

pub fn has_a_writer(pipe: &File) -> bool {
    let pipe = pipe.as_raw_handle();
    // SAFETY: the handle is open, and each pointer may be null.
    unsafe { PeekNamedPipe(pipe, null_mut(), 0, null_mut(), null_mut(), null_mut()) != 0 }
}

/// A child gets every handle that may be inherited, whatever its own stdio is.
pub fn keep_stdio_private() {
    let stdin = io::stdin().as_raw_handle();
    for handle in [stdin, io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
        // SAFETY: this sets a flag and no more; without a handle it fails.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// `None` unless `bytes` are whole characters in the code page that a new console has.
pub fn from_oem(bytes: &[u8]) -> Option<String> {
    let (mut wide, length) = (vec![0; bytes.len()], i32::try_from(bytes.len()).ok()?);
    let (from, to) = (bytes.as_ptr(), wide.as_mut_ptr());
    // SAFETY: both buffers have the length that is given.
    let written =
        unsafe { MultiByteToWideChar(CP_OEMCP, MB_ERR_INVALID_CHARS, from, length, to, length) };
    (written > 0).then(|| String::from_utf16_lossy(&wide[..written as usize]))
}

pub fn free_bytes(folder: &Path) -> io::Result<u64> {
    let folder: Vec<u16> = folder.as_os_str().encode_wide().chain([0]).collect();
    let mut free = 0;
    // SAFETY: the name ends in NUL, and the last two pointers may be null.
    match unsafe { GetDiskFreeSpaceExW(folder.as_ptr(), &mut free, null_mut(), null_mut()) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(free),
    }
}

/// Such as `C:\Windows\System32`.
pub fn system_folder() -> PathBuf {
    let mut path = [0; MAX_PATH as usize];
    // SAFETY: the buffer has the length that is given.
    let length = unsafe { GetSystemDirectoryW(path.as_mut_ptr(), MAX_PATH) };
    OsString::from_wide(path.get(..length as usize).unwrap_or_default()).into()
}

pub fn set_variable(name: &str, value: &OsStr) {
    // SAFETY: on Windows this is sound with any number of threads.
    unsafe { std::env::set_var(name, value) };
}
