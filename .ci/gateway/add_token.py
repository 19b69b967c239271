"""A loopback proxy that adds SHELLPROOF_TOKEN to each request, and changes no other byte.

Takes the gateway's URL, and prints its own.
"""

import asyncio
import contextlib
import os
import re
import sys
from urllib.parse import urlsplit

GATEWAY = urlsplit(sys.argv[1])
AUTHORIZATION = b"Authorization: Bearer " + os.environb[b"SHELLPROOF_TOKEN"]


async def requests(client: asyncio.StreamReader, gateway: asyncio.StreamWriter) -> None:
    with contextlib.closing(gateway), contextlib.suppress(EOFError, ConnectionError):
        while True:
            head = await client.readuntil(b"\r\n\r\n")
            gateway.write(head.removesuffix(b"\r\n") + AUTHORIZATION + b"\r\n\r\n")
            if length := re.search(rb"(?im)^content-length: *(\d+)", head):
                gateway.write(await client.readexactly(int(length[1])))
            elif re.search(rb"(?im)^transfer-encoding: *chunked", head):
                await chunks(client, gateway)
            await gateway.drain()


async def chunks(client: asyncio.StreamReader, gateway: asyncio.StreamWriter) -> None:
    size = None
    while size != 0:
        line = await client.readuntil(b"\r\n")
        size = int(line, 16)
        gateway.write(line + await client.readexactly(size + len(b"\r\n")))


async def replies(gateway: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
    with contextlib.closing(client), contextlib.suppress(ConnectionError):
        while data := await gateway.read(65536):
            client.write(data)
            await client.drain()


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    upstream = await asyncio.open_connection(GATEWAY.hostname, GATEWAY.port)
    await asyncio.gather(requests(reader, upstream[1]), replies(upstream[0], writer))


async def main() -> None:
    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    print(f"http://127.0.0.1:{port}{GATEWAY.path}", flush=True)
    await server.serve_forever()


asyncio.run(main())
