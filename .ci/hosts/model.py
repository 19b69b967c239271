"""A model on loopback that does what a check tells it to, one tool call at a time."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from queue import Empty, Queue
from threading import Thread

from apis import Api, Json

PATIENCE_SECONDS = 90


class Model:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._requests: Queue[Json | str] = Queue()
        self._replies: Queue[list[Json]] = Queue()
        self._call_ids = count()
        self._tools: list[str] = []
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                events = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                for event in events:
                    if "type" in event:
                        self.wfile.write(f"event: {event['type']}\n".encode())
                    self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

            def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, daemon=True).start()

    def await_prompt(self) -> None:
        self._tools = self._api.tools(self._next_request())

    def start_call(self, tool: str, **arguments: object) -> None:
        # Each host puts a prefix of its own before the server's name and the tool's.
        names = [name for name in self._tools if re.search(rf"shell[._]+{tool}$", name)]
        assert names, f"the model is not offered {tool}, only {self._tools}"
        self._replies.put(self._api.call(f"call_{next(self._call_ids)}", names[0], arguments))

    def call(self, tool: str, **arguments: object) -> str:
        """Returns what the host shows the model of the result."""
        self.start_call(tool, **arguments)
        return self._api.result(self._next_request())

    def abandon(self, reason: str) -> None:
        """Fails the wait for the next request, which will not come."""
        self._requests.put(reason)

    def _next_request(self) -> Json:
        try:
            request = self._requests.get(timeout=PATIENCE_SECONDS)
        except Empty:
            request = f"the host sent nothing for {PATIENCE_SECONDS} s"
        assert not isinstance(request, str), request
        return request

    def _answer(self, request: Json) -> list[Json]:
        # A request without tools is a host's side errand, such as a title for the session.
        if not request.get("tools"):
            return self._api.say("ok")
        self._requests.put(request)
        return self._replies.get()
