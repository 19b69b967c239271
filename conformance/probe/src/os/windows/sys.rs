//! All of the probe's `unsafe` on Windows. The program cannot take these from `windows-sys`.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::os::windows::io::{
    AsRawHandle, FromRawHandle, HandleOrInvalid, HandleOrNull, IntoRawHandle, OwnedHandle,
    RawHandle as Handle,
};
use std::time::Duration;

/// Without it, a read that waits would hold up every write.
pub const OVERLAPPED: u32 = 0x4000_0000;
const ERROR_NO_DATA: i32 = 232;
const ERROR_PIPE_CONNECTED: i32 = 535;
const ERROR_IO_PENDING: i32 = 997;

#[repr(C)]
struct Overlapped {
    internal: [usize; 2],
    offset: u64,
    event: Handle,
}

// SAFETY: these are kernel32's signatures. Those marked safe take no pointers but references, and
// only fail on a bad handle. A `usize` stands for a pointer that is always null.
#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn GetStdHandle(which: i32) -> Handle;
    safe fn SetHandleInformation(handle: Handle, mask: u32, flags: u32) -> i32;
    safe fn WaitForSingleObject(handle: Handle, milliseconds: u32) -> u32;
    safe fn GetNamedPipeClientProcessId(pipe: Handle, pid: &mut u32) -> i32;
    fn SetStdHandle(which: i32, handle: Handle) -> i32;
    fn CloseHandle(handle: Handle) -> i32;
    fn CreateEventW(security: usize, is_manual: i32, is_set: i32, name: usize) -> HandleOrNull;
    fn CreateNamedPipeW(
        name: *const u16,
        access: u32,
        mode: u32,
        instances: u32,
        out_bytes: u32,
        in_bytes: u32,
        timeout: u32,
        security: usize,
    ) -> HandleOrInvalid;
    fn ConnectNamedPipe(pipe: Handle, state: *mut Overlapped) -> i32;
    fn ReadFile(file: Handle, to: *mut u8, length: u32, done: usize, state: *mut Overlapped)
    -> i32;
    fn WriteFile(
        file: Handle,
        from: *const u8,
        length: u32,
        done: usize,
        state: *mut Overlapped,
    ) -> i32;
    fn CancelIoEx(file: Handle, state: *mut Overlapped) -> i32;
    fn GetOverlappedResult(file: Handle, state: *mut Overlapped, done: &mut u32, waits: i32)
    -> i32;
}

/// Windows' number for descriptor 0, 1 or 2.
fn slot(descriptor: i32) -> i32 {
    -10 - descriptor
}

/// One of the three standard streams, with no buffer in between.
pub fn standard(descriptor: i32) -> ManuallyDrop<File> {
    // SAFETY: this never closes it, and only the thread that uses it replaces it.
    ManuallyDrop::new(unsafe { File::from_raw_handle(GetStdHandle(slot(descriptor))) })
}

pub fn replace_standard(descriptor: i32, with: File) -> io::Result<()> {
    let old = GetStdHandle(slot(descriptor));
    // SAFETY: nothing owns the standard handles, and one is closed only once no slot holds it.
    unsafe {
        if SetStdHandle(slot(descriptor), with.into_raw_handle()) == 0 {
            return Err(io::Error::last_os_error());
        }
        if (0..3).all(|other| GetStdHandle(slot(other)) != old) {
            CloseHandle(old);
        }
    }
    Ok(())
}

/// Or a child would get these beside its own stdio, and hold them whatever it closed.
pub fn keep_stdio_private() {
    const INHERIT: u32 = 1;
    (0..3).for_each(|it| _ = SetHandleInformation(GetStdHandle(slot(it)), INHERIT, 0));
}

/// An instance of a pipe that carries messages, and is read as bytes.
pub fn create_pipe(name: &str, is_first: bool) -> io::Result<File> {
    const DUPLEX: u32 = 3;
    const FIRST_INSTANCE: u32 = 0x8_0000;
    const MESSAGES: u32 = 4;
    const REJECT_REMOTE_CLIENTS: u32 = 8;
    const UNLIMITED: u32 = 255;
    const BUFFER: u32 = 64 << 10;
    let name = Vec::from_iter(name.encode_utf16().chain([0]));
    let access = DUPLEX | OVERLAPPED | if is_first { FIRST_INSTANCE } else { 0 };
    let mode = MESSAGES | REJECT_REMOTE_CLIENTS;
    // SAFETY: the name ends in NUL.
    let pipe =
        unsafe { CreateNamedPipeW(name.as_ptr(), access, mode, UNLIMITED, BUFFER, BUFFER, 0, 0) };
    OwnedHandle::try_from(pipe).map(File::from).map_err(|_| io::Error::last_os_error())
}

/// One that has come already, or has even gone again, counts.
pub fn await_client(pipe: &File) -> io::Result<()> {
    // SAFETY: `complete` keeps the state alive.
    let connect = |state| unsafe { ConnectNamedPipe(pipe.as_raw_handle(), state) };
    complete(pipe, Duration::MAX, connect).map(drop).or_else(|error| match error.raw_os_error() {
        Some(ERROR_PIPE_CONNECTED | ERROR_NO_DATA) => Ok(()),
        _ => Err(error),
    })
}

pub fn client_of(pipe: &File) -> Option<u32> {
    let mut pid = 0;
    (GetNamedPipeClientProcessId(pipe.as_raw_handle(), &mut pid) != 0).then_some(pid)
}

pub fn read_pipe(pipe: &File, block: &mut [u8], limit: Duration) -> io::Result<usize> {
    let length = block.len().try_into().unwrap_or(u32::MAX);
    // SAFETY: the block has that length, and `complete` returns only once the read is over.
    let read =
        |state| unsafe { ReadFile(pipe.as_raw_handle(), block.as_mut_ptr(), length, 0, state) };
    match complete(pipe, limit, read) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(0),
        done => done,
    }
}

pub fn write_pipe(pipe: &File, bytes: &[u8]) -> io::Result<usize> {
    let length = bytes.len().try_into().unwrap_or(u32::MAX);
    // SAFETY: as for the read.
    let write =
        |state| unsafe { WriteFile(pipe.as_raw_handle(), bytes.as_ptr(), length, 0, state) };
    complete(pipe, Duration::MAX, write)
}

/// Waits for the operation that `begin` starts, and cancels it after `limit`.
fn complete(
    pipe: &File,
    limit: Duration,
    begin: impl FnOnce(*mut Overlapped) -> i32,
) -> io::Result<usize> {
    // SAFETY: both pointers are null.
    let event = OwnedHandle::try_from(unsafe { CreateEventW(0, 1, 0, 0) });
    let event = event.map_err(|_| io::Error::last_os_error())?;
    let mut state = Overlapped { internal: [0; 2], offset: 0, event: event.as_raw_handle() };
    let (state, mut done) = (&raw mut state, 0);
    if begin(state) == 0 {
        let error = io::Error::last_os_error();
        if error.raw_os_error() != Some(ERROR_IO_PENDING) {
            return Err(error);
        }
        // The largest number means for ever.
        let milliseconds = limit.as_millis().try_into().unwrap_or(u32::MAX);
        if WaitForSingleObject(event.as_raw_handle(), milliseconds) != 0 {
            // SAFETY: the state is that of an operation on this pipe.
            unsafe { CancelIoEx(pipe.as_raw_handle(), state) };
        }
    }
    // SAFETY: as above. It waits until the system has let go of the state.
    match unsafe { GetOverlappedResult(pipe.as_raw_handle(), state, &mut done, 1) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(done as usize),
    }
}
