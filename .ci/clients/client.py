"""Drives the server with the official Python SDK. Usage: client.py SERVER REVISION"""

import asyncio
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters

Fields = dict[str, Any]


async def call(client: Client, tool: str, **arguments: object) -> Fields:
    """The SDK checks the structured result against the tool's output schema."""
    result = await client.call_tool(tool, arguments)
    return {"is_error": result.is_error, **(result.structured_content or {})}


@dataclass
class Tree:
    """A running call whose processes all hold one connection to us, so its end is their death."""

    outcome: asyncio.Task[Fields]
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def gone(self) -> None:
        assert await self.reader.read() == b""
        self.writer.close()


async def start_tree(client: Client, seconds: int) -> Tree:
    connections: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Queue()
    listener = await asyncio.start_server(lambda *ends: connections.put(ends), "127.0.0.1", 0)
    port = listener.sockets[0].getsockname()[1]
    script = f"echo started; exec 3<>/dev/tcp/127.0.0.1/{port}; sleep 90 & sleep 90"
    outcome = call(client, "exec", cmd="bash", args=["-c", script], timeout_seconds=seconds)
    tree = Tree(asyncio.create_task(outcome), *await connections.get())
    listener.close()
    return tree


async def check_calls(client: Client) -> None:
    listed = await client.list_tools()
    assert [tool.name for tool in listed.tools] == ["exec", "run_command", "job"]
    echoed = await call(client, "exec", cmd="cat", stdin="héllo")
    assert (echoed["exit_code"], echoed["stdout"]) == (0, "héllo")
    failed = await call(client, "run_command", command="echo no >&2; exit 3")
    assert (failed["is_error"], failed["exit_code"], failed["stderr"]) == (False, 3, "no\n")
    missing = await call(client, "exec", cmd="no-such-program")
    assert (missing["is_error"], missing["exit_code"]) == (True, -1)


async def check_timeout_and_cancel(client: Client) -> None:
    slow = await start_tree(client, 2)
    timed_out = await slow.outcome
    assert (timed_out["timed_out"], timed_out["stdout"]) == (True, "started\n")
    await slow.gone()

    cancelled = await start_tree(client, 90)
    cancelled.outcome.cancel()
    await cancelled.gone()


async def main(server: str, revision: str) -> None:
    mode = "legacy" if revision < "2026" else "auto"
    async with Client(StdioServerParameters(command=server), mode=mode) as client:
        assert client.protocol_version == revision, client.protocol_version
        await check_calls(client)
        await check_timeout_and_cancel(client)
        list_family = "echo $PPID $(cat /proc/$PPID/task/*/children)"
        family = await call(client, "run_command", command=list_family)
        abandoned = await start_tree(client, 90)
    await abandoned.gone()
    await asyncio.gather(abandoned.outcome, return_exceptions=True)
    left = [pid for pid in family["stdout"].split() if Path("/proc", pid).exists()]
    assert not left, f"the server or its guardian is still there: {left}"
    print(f"ok: Python SDK, protocol {revision}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2]))
