"""Starts supervisord in the foreground, and serves supervisord-mcp in front of it.

usage: with_supervisord.py CONFIG    whose [unix_http_server] is `control`, in the same folder
"""

import functools
import subprocess
import sys
import time
import xmlrpc.client
from pathlib import Path

from supervisor.xmlrpc import SupervisorTransport  # type: ignore[import-not-found]
from supervisord_mcp.cli import cli  # type: ignore[import-not-found]


def main(config: Path) -> None:
    socket = config.with_name("control")
    socket.unlink(missing_ok=True)
    daemon = subprocess.Popen(
        ["supervisord", "--nodaemon", "--configuration", config],
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
    )
    while not socket.exists():
        if daemon.poll() is not None:
            sys.exit("supervisord did not start")
        time.sleep(0.02)
    # The front can only be given an HTTP address, and supervisord is to listen on no port.
    transport = SupervisorTransport(serverurl=f"unix://{socket}")
    over_the_socket = functools.partial(xmlrpc.client.ServerProxy, transport=transport)
    xmlrpc.client.ServerProxy = over_the_socket  # type: ignore[assignment, misc]
    cli(["--server-url", "http://localhost/RPC2", "mcp"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
