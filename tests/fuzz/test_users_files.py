"""A file of any shape is read, or named with its fault, and never stops a start."""

import json
from contextlib import suppress
from pathlib import Path

from mcp.client.oauth import OAuthError

from agentrepl.agent.instructions.commands import find_templates
from agentrepl.agent.instructions.rules import find_rules
from agentrepl.agent.instructions.sources import SourceReader
from agentrepl.agent.instructions.subagents import find_subagents
from agentrepl.cli.commands.trust import trust
from agentrepl.cli.project import open_project
from agentrepl.core.config.hook_matchers import covers
from agentrepl.core.config.settings import McpSettings
from agentrepl.core.decision import Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.rules import BadRule
from agentrepl.core.runtime.errors import UsageError
from agentrepl.policy.claude_rules import parse_either
from agentrepl.tools.mcp.oauth import authorizer
from agentrepl.tools.mcp.token_store import TokenStore
from tests.support.fuzzing import no_crash_is_logged, seeds, spoiled, spoiled_text
from tests.support.judging import verdict_in
from tests.support.released import V1

__all__ = ["no_crash_is_logged"]

RULES = [
    *("Bash(git push:*)", "Bash(npm * --force)", "Read(./.env)", "Edit(/src/**/*.[ch])"),
    *("Read(~/a/**)", "Read(../a)", "WebFetch(domain:*.a.example)", "mcp__a__b", "Agent(a,b)"),
    *("Skill(a:*)", "NotebookEdit", "Write(//tmp/{a,b})"),
]
HOOK = {"type": "command", "command": "true", "timeout": 5, "if": "Bash(a *)", "args": ["a"]}
SETTINGS = {
    "permissions": {
        **dict.fromkeys(("allow", "ask", "deny"), RULES),
        "additionalDirectories": ["sub"],
        "defaultMode": "plan",
    },
    "env": {"A": "b"},
    "hooks": {
        event: [{"matcher": "Edit|Bash.*", "hooks": [HOOK]}]
        for event in ("PreToolUse", "PostToolUse", "SessionStart")
    },
    "sandbox": {"enabled": True},
}
MARKDOWN = """\
---
name: "a"
description: >
  Does a thing: well
argument-hint: [a] [b]
arguments: [one, two]
tools: Read(src/**), Bash(git diff:*), WebFetch(domain:a.example), mcp__a
allowed-tools:
  - Bash(git add:*)
  - Edit(${CLAUDE_PROJECT_DIR}/a)
disallowedTools: Write
paths: ["src/**/*.{ts,py}", "[a-c]?/**"]
maxTurns: 3
effort: low
user-invocable: yes
---
Do $1 and $ARGUMENTS[0] with $one, @a.md and !`echo "$ARGUMENTS"`.
"""


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(errors="surrogatepass"))


@seeds(2)
def test_claude_codes_settings_may_hold_anything(random, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    put(tmp_path / ".claude/settings.local.json", '{"permissions": {"deny": ["Bash(rm:*)"]}}')
    for _ in range(8):
        text = json.dumps(spoiled(SETTINGS, random, 12))
        text = spoiled_text(text, random) if random.random() < 0.2 else text
        put(tmp_path / ".claude/settings.json", text)
        with suppress(UsageError):  # there may be nothing to trust
            trust()
        assert verdict_in(tmp_path, "git push; npm i; rm a") is Verdict.DENY
        verdict_in(tmp_path, Effects(writes=(tmp_path / "src/a.c",)), tool="edit")
        verdict_in(tmp_path, Effects(fetches=("https://b.a.example",)), tool="web_fetch")
        for file in open_project(folder=tmp_path).configuration.claude_settings:
            assert all(covers(h.tools[0], "edit") in (True, False) for h in file.grants.hooks)
        assert "\x1b" not in "".join(capsys.readouterr())


@seeds(2)
def test_any_text_is_a_rule_or_is_refused_with_a_cause(random, tmp_path):
    for _ in range(300):
        text, kind = spoiled_text(random.choice(RULES), random), random.choice(["allow", "deny"])
        try:
            assert all(rule.tool for rule in parse_either(text, kind, tmp_path))
        except BadRule as error:
            assert error.cause


@seeds(2)
def test_a_command_skill_subagent_or_rule_is_used_or_named(random, tmp_path):
    for _ in range(25):
        text, warnings = spoiled_text(MARKDOWN, random, 5), list[str]()
        for name in ("commands/c.md", "skills/s/SKILL.md", "agents/a.md", "rules/r.md"):
            put(tmp_path / ".claude" / name, text)
        sources = SourceReader(tmp_path, tmp_path, lambda _: False, warnings.append)
        templates, rules = find_templates(sources).values(), find_rules(sources)
        agents = [each for each in find_subagents(sources).values() if each.source]
        for template in templates:
            assert template.text("a 'b c") and len(template.shell_lines('a "b c"')) < 9
            for rule in (*template.allowed, *template.denied):
                with suppress(BadRule):
                    parse_either(template.with_folders(rule), "allow", tmp_path)
        assert all(each.has_tool("read") in (True, False) for each in agents)
        assert not any(each.covers([Path("/elsewhere")]) for each in rules)
        assert all(each.covers([tmp_path / "src/a.py"]) in (True, False) for each in rules)
        left_out = sum(each.count(".md") for each in warnings if " left out: " in each)
        assert len(templates) + len(agents) + len(rules) + left_out >= 4


@seeds(2)
async def test_a_damaged_file_of_tokens_gives_a_token_or_a_reason_to_sign_in(random):
    [sample], url = (V1 / "state/mcp-tokens").iterdir(), "https://tracker.example.com/mcp"
    for _ in range(25):
        text = json.dumps(spoiled(json.loads(sample.read_text()), random))
        put(TokenStore(url).path, spoiled_text(text, random) if random.random() < 0.2 else text)
        with suppress(OAuthError):
            await (await authorizer(McpSettings(url=url))).get_tokens()
