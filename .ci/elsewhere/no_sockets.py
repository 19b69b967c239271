"""Writes a seccomp filter for `bwrap --seccomp`, under which socket() fails with EPERM."""

import errno
import platform
import struct
import sys

SOCKET = {"x86_64": 41, "aarch64": 198}[platform.machine()]
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
FAIL_WITH, ALLOW = 0x00050000, 0x7FFF0000

PROGRAM: list[tuple[int, int, int, int]] = [
    (LOAD, 0, 0, 0),  # The number of the system call.
    (JUMP_IF_EQUAL, 0, 1, SOCKET),
    (RETURN, 0, 0, FAIL_WITH | errno.EPERM),
    (RETURN, 0, 0, ALLOW),
]

sys.stdout.buffer.write(b"".join(struct.pack("HBBI", *step) for step in PROGRAM))
