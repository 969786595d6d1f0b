"""The four agents: their packages, their tools, and the settings that point them at a mock."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from scripts.other_agents.model import Use

KEY = "dummy-key-for-the-mock-model"


class Agent(NamedTuple):
    package: str  # on npm, at the version that the manual's table was made with
    configure: Callable[[Path, Path, str], dict[str, str]]  # from a home, a project and the mock
    read: Callable[[str], Use]
    edit: Callable[[str, str, str], Use]
    run: Callable[[str], Use]


def _write(path: Path, settings: dict | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(settings if isinstance(settings, str) else json.dumps(settings))


def _claude(home: Path, project: Path, url: str) -> dict[str, str]:
    # Its own rules allow everything, and ours must hold all the same.
    _write(home / ".claude/settings.json", {"permissions": {"allow": ["Bash", "Edit", "Write"]}})
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
    }


def _codex(home: Path, project: Path, url: str) -> dict[str, str]:
    settings = f"""\
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"""
    _write(home / ".codex/config.toml", settings)
    return {"MOCK_KEY": KEY}


def _gemini(home: Path, project: Path, url: str) -> dict[str, str]:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "model": {"name": "gemini-2.5-pro"},
    }
    _write(home / ".gemini/settings.json", settings)
    _write(home / ".gemini/trustedFolders.json", {str(project): "TRUST_FOLDER"})
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY}


def _opencode(home: Path, project: Path, url: str) -> dict[str, str]:
    settings = {
        "model": "anthropic/claude-sonnet-4-5",
        "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}},
        "share": "disabled",
        # Ours must hold what these allow, and leave what they deny.
        "permission": {"bash": {"*": "allow", "rm -f *": "deny"}, "e*": "allow"},
    }
    _write(home / ".config/opencode/opencode.json", settings)
    features = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")
    return {"ANTHROPIC_API_KEY": KEY, **{f"OPENCODE_DISABLE_{each}": "1" for each in features}}


def _patch(path: str, old: str, new: str) -> Use:
    lines = "*** Begin Patch", f"*** Update File: {path}", "@@", f"-{old}", f"+{new}"
    return "apply_patch", "\n".join([*lines, "*** End Patch"])


AGENTS = {
    "claude": Agent(
        "@agentclientprotocol/claude-agent-acp@0.117.1",
        _claude,
        lambda path: ("Read", {"file_path": path}),
        lambda path, old, new: ("Edit", {"file_path": path, "old_string": old, "new_string": new}),
        lambda command: ("Bash", {"command": command}),
    ),
    "codex": Agent(
        "@agentclientprotocol/codex-acp@2.13.0",
        _codex,
        lambda path: ("exec_command", {"cmd": f"cat {path}"}),
        _patch,
        lambda command: ("exec_command", {"cmd": command}),
    ),
    "gemini": Agent(
        "@google/gemini-cli@0.72.0",
        _gemini,
        lambda path: ("read_file", {"file_path": path}),
        lambda path, old, new: (
            "replace",
            {"file_path": path, "old_string": old, "new_string": new, "instruction": "Change it"},
        ),
        lambda command: ("run_shell_command", {"command": command}),
    ),
    "opencode": Agent(
        "opencode-ai@1.19.5",
        _opencode,
        lambda path: ("read", {"filePath": path}),
        lambda path, old, new: ("edit", {"filePath": path, "oldString": old, "newString": new}),
        lambda command: ("bash", {"command": command, "description": "Run it"}),
    ),
}
