"""An MCP server that runs shell commands, and passes every MUST row of shellproof's contract."""

import asyncio
import os
import signal
from contextlib import suppress
from typing import Annotated, cast

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

CAP = 64 * 1024
INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR")

server = MCPServer("python-example", version="1.0.0", log_level="WARNING")
running: set[int] = set()


class Result(BaseModel):
    stdout: str
    stderr: str
    exit_code: int
    timed_out: bool
    truncated: bool


class Capture:
    """The first and the last bytes of a stream, in bounded memory."""

    def __init__(self) -> None:
        self.head = self.tail = b""
        self.total = 0

    def push(self, chunk: bytes) -> None:
        # Bytes, never `text += chunk.decode()`: a chunk can end inside a character.
        room = CAP // 2 - len(self.head)
        self.head += chunk[:room]
        self.tail = (self.tail + chunk[room:])[-CAP // 2 :]
        self.total += len(chunk)

    def read(self) -> tuple[str, bool]:
        """The text, and whether it is cut. An invalid byte grows to three, so decode first."""
        data = (self.head + self.tail).decode(errors="replace").encode()
        if max(self.total, len(data)) <= CAP:
            return data.decode(), False
        head = data[: CAP // 2 - 4].decode(errors="ignore")  # Drops half a character.
        tail = data[4 - CAP // 2 :].decode(errors="ignore")
        return f"{head}\n[truncated: {self.total} bytes in all]\n{tail}", True


class Command(asyncio.SubprocessProtocol):
    """Tells the exit apart from EOF. `communicate()` and `wait()` also wait for the pipes,
    which a background job can hold open for ever."""

    def __init__(self) -> None:
        self.stdout, self.stderr = Capture(), Capture()
        self.exited, self.closed = asyncio.Event(), asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        (self.stdout if fd == 1 else self.stderr).push(data)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.transport.close()
        self.closed.set()


async def end_group(leader: int) -> None:
    """Ends all that the command started. What has called `setsid` is in another group, and lives."""
    with suppress(ProcessLookupError, PermissionError):  # The group is empty.
        os.killpg(leader, 0)
        await asyncio.sleep(0.05)  # `setsid job &` needs a moment to leave.
        os.killpg(leader, signal.SIGTERM)
        os.killpg(leader, signal.SIGCONT)
        for _ in range(25):
            await asyncio.sleep(0.02)
            os.killpg(leader, 0)
        os.killpg(leader, signal.SIGKILL)


async def start(command: str, cwd: str, stdin: str) -> tuple[asyncio.SubprocessTransport, Command]:
    data = stdin.encode()
    try:
        transport, process = await asyncio.get_running_loop().subprocess_shell(
            Command,
            command,
            cwd=cwd,
            env={name: os.environ[name] for name in INHERITED if name in os.environ},
            start_new_session=True,  # And so a process group of its own.
        )
    except (OSError, ValueError) as error:
        raise ToolError(f"cannot start in {cwd}: {error}") from error
    pipe = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
    pipe.write(data)  # It is buffered, so a command that does not read blocks nothing.
    pipe.write_eof()
    return transport, process


@server.tool(
    annotations=ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=False)
)
async def run(
    command: Annotated[str, Field(min_length=1, description="A command line for /bin/sh")],
    timeout_seconds: Annotated[float, Field(ge=1, le=3600)] = 30,
    cwd: Annotated[str, Field(description="The directory to run in")] = ".",
    stdin: str = "",
) -> Result:
    """Runs a command with /bin/sh, and returns its output and its exit code."""
    with anyio.CancelScope(shield=True):  # A cancellation must not lose the new process.
        transport, process = await start(command, cwd, stdin)
    running.add(transport.get_pid())
    try:
        with anyio.move_on_after(timeout_seconds) as deadline:
            await process.exited.wait()
    finally:  # After an exit, a timeout and a cancellation alike.
        with anyio.CancelScope(shield=True):
            await end_group(transport.get_pid())
        running.discard(transport.get_pid())
    with anyio.move_on_after(0.1):  # The last bytes.
        await process.closed.wait()

    # A non-zero exit is a result like any other. Only a command that cannot start is an error.
    code = transport.get_returncode() or 0
    (stdout, out_is_cut), (stderr, err_is_cut) = process.stdout.read(), process.stderr.read()
    return Result(
        stdout=stdout,
        stderr=stderr,
        exit_code=-1 if deadline.cancelled_caught else code if code >= 0 else 128 - code,
        timed_out=deadline.cancelled_caught,
        truncated=out_is_cut or err_is_cut,
    )


async def end_commands_on_shutdown() -> None:
    """A command in its own session gets no Ctrl-C. On EOF, the SDK cancels every call itself."""
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        await anext(signals)
        while running:
            await asyncio.gather(*(end_group(running.pop()) for _ in list(running)))
        os._exit(0)  # The SDK's thread that reads stdin would hold up an ordinary exit.


async def main() -> None:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(end_commands_on_shutdown)
        await server.run_stdio_async()
        tasks.cancel_scope.cancel()


if __name__ == "__main__":
    anyio.run(main)
