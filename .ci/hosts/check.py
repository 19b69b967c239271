"""Checks what one host shows its model of the server. Usage: check.py HOST SNIPPET

hosts.sh runs it in the project's folder, with a HOME, a TMPDIR and namespaces of its own.
"""

import hashlib
import os
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

from hosts import HOSTS, Launch
from model import PATIENCE_SECONDS, Model

EXIT_SECONDS = 15


def expect(shown: str, pattern: str) -> str:
    """Returns the match, or its one group. Patterns allow for the text half and for JSON."""
    matches: list[str] = re.findall(pattern, shown)
    assert matches, f"no {pattern} in what the model was shown:\n{shown}"
    return matches[0]


def exit_code(code: int) -> str:
    return rf'(?:exit code |"exit_code":){code}\b'


def output_arrives(model: Model) -> None:
    shown = model.call("run_command", command="echo hi")
    expect(shown, r'stdout:\nhi\b|"stdout":"hi\\n"')
    expect(shown, exit_code(0))


def long_output_keeps_its_end_and_its_file(model: Model) -> None:
    # 100 KB on each stream, in short lines, which grow most when a host shows them as JSON.
    lines = "".join(f"{number}\n" for number in range(1, 18501))
    shown = model.call("run_command", command="seq 18500; seq 18500 >&2; echo the $((6*7))nd >&2")
    expect(shown, "the 42nd")
    for stream, written in {"stdout": lines, "stderr": lines + "the 42nd\n"}.items():
        path = expect(shown, rf'(?:all of {stream} is in |"{stream}_file":")(/[^\s"]+)')
        # The file is in the sandbox's own /tmp.
        digest = hashlib.sha256(written.encode()).hexdigest()
        expect(model.call("run_command", command=f"sha256sum {path}"), digest)


def commands_are_confined(model: Model) -> None:
    outside = Path.home() / "outside"
    model.call("run_command", command=f"touch inside {outside}")
    assert Path("inside").exists() and not outside.exists(), "only the project may be written"


def slow_command_becomes_a_job(model: Model) -> None:
    os.mkfifo("gate")
    shown = model.call("run_command", command="cat gate; exit 3", wait="200ms")
    expect(shown, r'running as job|"running":true')
    job = expect(shown, r'(?:running as job |"job":")([\w-]+)')
    Path("gate").write_text("through the gate\n")
    shown = model.call("job", id=job, wait="30s")
    expect(shown, "through the gate")
    expect(shown, exit_code(3))


def processes() -> dict[int, str]:
    """All that live in this PID namespace, but for its init and this script."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            # A zombie has no command line.
            if command := (folder / "cmdline").read_text(errors="replace").replace("\0", " "):
                found[int(folder.name)] = command
    return {pid: command for pid, command in found.items() if pid not in (1, os.getpid())}


def await_exits() -> None:
    deadline = time.monotonic() + EXIT_SECONDS
    while left := processes():
        assert time.monotonic() < deadline, f"still running after {EXIT_SECONDS} s: {left}"
        with suppress(ProcessLookupError), open(os.pidfd_open(min(left))) as exited:
            select.select([exited], [], [], max(0, deadline - time.monotonic()))


def interrupt_leaves_nothing(model: Model, host_pid: int) -> None:
    os.mkfifo("started")
    with open(os.open("started", os.O_RDWR)) as started:
        stubborn = "trap '' INT TERM HUP; sleep 600 & echo >started; sleep 600"
        model.start_call("run_command", command=stubborn)
        assert select.select([started], [], [], PATIENCE_SECONDS)[0], "the command never started"
    # To the host's group, as Ctrl-C in a terminal sends it.
    os.killpg(host_pid, signal.SIGINT)
    await_exits()


@contextmanager
def running(launch: Launch, model: Model) -> Iterator[int]:
    """Yields the host's pid, and shows what it printed if a check fails."""
    log = Path.home() / "host.log"
    with log.open("w") as output:
        host = subprocess.Popen(
            launch.command,
            env=os.environ | launch.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    Thread(target=lambda: model.abandon(f"the host exited with {host.wait()}"), daemon=True).start()
    try:
        yield host.pid
    except Exception:
        print(f"The host printed:\n{log.read_text(errors='replace')[-4000:]}", file=sys.stderr)
        raise


def main(name: str, snippet: str) -> None:
    host = HOSTS[name]
    model = Model(host.api)
    launch = host.prepare(model.url)
    if host.snippet_file is None:
        subprocess.run(["sh", "-e", snippet], env=os.environ | launch.env, check=True)
    else:
        settings = Path.home() / host.snippet_file
        settings.parent.mkdir(parents=True)
        settings.write_text(Path(snippet).read_text())

    with running(launch, model) as pid:
        model.await_prompt()
        for check in (
            output_arrives,
            long_output_keeps_its_end_and_its_file,
            commands_are_confined,
            slow_command_becomes_a_job,
        ):
            check(model)
            print("ok", check.__name__, flush=True)
        interrupt_leaves_nothing(model, pid)
        print("ok", interrupt_leaves_nothing.__name__)


if __name__ == "__main__":
    main(*sys.argv[1:])
