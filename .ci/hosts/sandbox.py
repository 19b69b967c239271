"""Checks that the manual's recipe confines. Usage: sandbox.py PROJECT RECIPE RECIPE_WITH_NETWORK"""

import json
import os
import select
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class Server:
    def __init__(self, parent: subprocess.Popen[str]) -> None:
        self.parent = parent
        client = {"name": "sandbox.py", "version": "1"}
        self._request(
            "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client
        )
        self._send(method="notifications/initialized")

    def succeeds(self, command: str) -> None:
        result = self._run(command)
        assert result["exit_code"] == 0, f"{command}: {result}"

    def fails(self, command: str, error: str) -> None:
        result = self._run(command)
        assert result["exit_code"] > 0 and error in result["stderr"], f"{command}: {result}"

    def _run(self, command: str) -> Any:
        result = self._request("tools/call", name="run_command", arguments={"command": command})
        return result["structuredContent"]

    def _request(self, method: str, **params: object) -> Any:
        self._send(id=os.urandom(4).hex(), method=method, params=params)
        assert self.parent.stdout
        return json.loads(self.parent.stdout.readline())["result"]

    def _send(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.parent.stdin, flush=True)


@contextmanager
def started(recipe: str) -> Iterator[Server]:
    """A shell stands between, so that the parent can die while the server's stdin stays open."""
    with subprocess.Popen(
        ["sh", "-c", '"$0"; exit', recipe],
        env=os.environ | {"OUTSIDE": "private"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as parent:
        yield Server(parent)


def only_the_project_is_writable(server: Server, project: Path) -> None:
    server.succeeds("echo yes >inside")
    assert (project / "inside").read_text() == "yes\n"
    server.fails("echo no >../outside", "Read-only file system")
    assert not (project.parent / "outside").exists()
    server.succeeds("[[ -r /usr && ! -w /usr && -r /etc && ! -w /etc ]]")
    # Otherwise root could make a mount writable again.
    server.succeeds(r"grep -Eq '^CapEff:\s0+$' /proc/self/status")


def the_rest_is_hidden(server: Server, project: Path) -> None:
    (project.parent / "private").touch()
    server.fails("cat ../private", "No such file")
    server.succeeds("! grep -qs OUTSIDE= /proc/[0-9]*/environ")


def network_only_when_asked(server: Server, recipe_with_network: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f": </dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        server.fails(connect, "Connection refused")
        with started(recipe_with_network) as online:
            online.succeeds(connect)


def dies_with_its_parent(server: Server, project: Path) -> None:
    """A detached process holds a FIFO's only write end, so EOF there is its death."""
    os.mkfifo(project / "held")
    with open(os.open(project / "held", os.O_RDONLY | os.O_NONBLOCK)) as held:
        server.succeeds("setsid -f sleep 60 >held")
        assert not select.select([held], [], [], 0)[0], "the detached process did not stay"
        server.parent.kill()
        assert select.select([held], [], [], 10)[0], "the detached process outlived the parent"


def main(project: Path, recipe: str, recipe_with_network: str) -> None:
    with started(recipe) as server:
        only_the_project_is_writable(server, project)
        the_rest_is_hidden(server, project)
        network_only_when_asked(server, recipe_with_network)
        dies_with_its_parent(server, project)
    print("only the project is writable, the rest is hidden, no network, dies with its parent")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
