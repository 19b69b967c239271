"""The model APIs that the hosts speak, as far as a tool call and its result need them."""

import json
from typing import Any, Protocol

Json = dict[str, Any]


class Api(Protocol):
    def tools(self, request: Json) -> list[str]:
        """The names of the tools that the request offers."""

    def result(self, request: Json) -> str:
        """What the request shows of the last tool call's result."""

    def call(self, call_id: str, tool: str, arguments: Json) -> list[Json]:
        """The events of a reply that calls a tool."""

    def say(self, text: str) -> list[Json]:
        """The events of a reply that ends the turn."""


def text_of(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)


class Responses:
    """OpenAI's Responses API, where a server's tools stand in a namespace."""

    def tools(self, request: Json) -> list[str]:
        spaces = [tool for tool in request.get("tools", []) if tool["type"] == "namespace"]
        return [f"{space['name']}.{tool['name']}" for space in spaces for tool in space["tools"]]

    def result(self, request: Json) -> str:
        results = [item for item in request["input"] if item["type"] == "function_call_output"]
        return text_of(results[-1]["output"])

    def call(self, call_id: str, tool: str, arguments: Json) -> list[Json]:
        namespace, name = tool.split(".")
        call = {"namespace": namespace, "name": name, "arguments": json.dumps(arguments)}
        return self._reply({"type": "function_call", "call_id": call_id, **call})

    def say(self, text: str) -> list[Json]:
        content = [{"type": "output_text", "text": text}]
        return self._reply({"type": "message", "role": "assistant", "content": content})

    def _reply(self, item: Json) -> list[Json]:
        return [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "scripted"}},
        ]


class GenerateContent:
    """Google's Gemini API."""

    def tools(self, request: Json) -> list[str]:
        groups = request.get("tools", [])
        return [tool["name"] for group in groups for tool in group.get("functionDeclarations", [])]

    def result(self, request: Json) -> str:
        parts = [part for content in request["contents"] for part in content["parts"]]
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        return "\n".join(map(str, results[-1]["response"].values()))

    def call(self, call_id: str, tool: str, arguments: Json) -> list[Json]:
        return self._reply({"functionCall": {"id": call_id, "name": tool, "args": arguments}})

    def say(self, text: str) -> list[Json]:
        return self._reply({"text": text})

    def _reply(self, part: Json) -> list[Json]:
        content = {"role": "model", "parts": [part]}
        return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


class ChatCompletions:
    """OpenAI's Chat Completions API."""

    def tools(self, request: Json) -> list[str]:
        return [tool["function"]["name"] for tool in request.get("tools", [])]

    def result(self, request: Json) -> str:
        results = [message for message in request["messages"] if message["role"] == "tool"]
        return text_of(results[-1]["content"])

    def call(self, call_id: str, tool: str, arguments: Json) -> list[Json]:
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": call_id, "type": "function", "function": function}
        return self._reply({"tool_calls": [call]}, "tool_calls")

    def say(self, text: str) -> list[Json]:
        return self._reply({"content": text}, "stop")

    def _reply(self, delta: Json, reason: str) -> list[Json]:
        choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": reason}
        return [{"choices": [choice]}]


class Messages:
    """Anthropic's Messages API."""

    def tools(self, request: Json) -> list[str]:
        # The model sees a deferred tool only after it has searched for it.
        return [tool["name"] for tool in request.get("tools", []) if not tool.get("defer_loading")]

    def result(self, request: Json) -> str:
        contents = [message["content"] for message in request["messages"]]
        blocks = [block for content in contents if isinstance(content, list) for block in content]
        return text_of([block for block in blocks if block["type"] == "tool_result"][-1]["content"])

    def call(self, call_id: str, tool: str, arguments: Json) -> list[Json]:
        block = {"type": "tool_use", "id": call_id, "name": tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        return self._reply(call_id, block, delta, "tool_use")

    def say(self, text: str) -> list[Json]:
        delta = {"type": "text_delta", "text": text}
        return self._reply("said", {"type": "text", "text": ""}, delta, "end_turn")

    def _reply(self, name: str, block: Json, delta: Json, reason: str) -> list[Json]:
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{name}", "role": "assistant", "content": [], "usage": usage}
        return [
            {"type": "message_start", "message": {"model": "scripted", **message}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        ]
