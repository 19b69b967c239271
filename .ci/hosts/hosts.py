"""How to run each host headless, with the scripted model and no telemetry or update check.

A snippet goes unchanged into the file that the manual names, or to a shell. All else is set some
other way.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from apis import Api, ChatCompletions, GenerateContent, Messages, Responses

PROMPT = "Run the commands."
KEY = "dummy"


@dataclass
class Launch:
    command: list[str]
    env: dict[str, str]


@dataclass
class Host:
    api: Api
    snippet_file: str | None
    prepare: Callable[[str], Launch]


def claude(url: str) -> Launch:
    env = {
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        # As it is by default with Anthropic's own address.
        "ENABLE_TOOL_SEARCH": "true",
    }
    return Launch(["claude", "--print", PROMPT, "--allowedTools", "mcp__shell"], env)


def codex(url: str) -> Launch:
    settings = [
        'model="scripted"',
        'model_provider="scripted"',
        'model_providers.scripted.name="scripted"',
        f'model_providers.scripted.base_url="{url}"',
        'model_providers.scripted.wire_api="responses"',
        'model_providers.scripted.env_key="SCRIPTED_KEY"',
        "analytics.enabled=false",
        "feedback.enabled=false",
        "check_for_update_on_startup=false",
        "features.plugins=false",
    ]
    options = [f"--config={setting}" for setting in settings]
    command = ["codex", "exec", "--skip-git-repo-check", *options, PROMPT]
    return Launch(command, {"SCRIPTED_KEY": KEY})


def gemini(url: str) -> Launch:
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    }
    project_settings = Path(".gemini/settings.json")
    project_settings.parent.mkdir()
    project_settings.write_text(json.dumps(settings))
    env = {
        "GEMINI_API_KEY": KEY,
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }
    return Launch(["gemini", "--model", "scripted", "--prompt", PROMPT], env)


def opencode(url: str) -> Launch:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": url, "apiKey": KEY},
        "models": {"scripted": {}},
    }
    settings = {"provider": {"scripted": provider}, "autoupdate": False, "share": "disabled"}
    env = {
        "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
        "OPENCODE_DISABLE_MODELS_FETCH": "true",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "true",
    }
    return Launch(["opencode", "run", "--model", "scripted/scripted", PROMPT], env)


HOSTS = {
    "claude": Host(Messages(), None, claude),
    "codex": Host(Responses(), ".codex/config.toml", codex),
    "gemini": Host(GenerateContent(), ".gemini/settings.json", gemini),
    "opencode": Host(ChatCompletions(), ".config/opencode/opencode.json", opencode),
}
