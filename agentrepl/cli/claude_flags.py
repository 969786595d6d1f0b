"""This module says what to write in place of a flag that only Claude Code has."""

from collections.abc import Sequence

_OURS = {
    "--allowedTools": "--allow, with a rule or a quoted list",
    "--allowed-tools": "--allow, with a rule or a quoted list",
    "--disallowedTools": "--deny, with a rule or a quoted list",
    "--disallowed-tools": "--deny, with a rule or a quoted list",
    "--permission-mode": "--mode: ask, edits, plan, auto or bypass",
    "--dangerously-skip-permissions": "--mode bypass",
    "--system-prompt": "--system",
    "--append-system-prompt": "--append-system",
    "--json-schema": "--output-schema, with a file",
    "--output-format": "--output: text, json or jsonl",
    "--max-budget-usd": "--max-cost",
    "--mcp-config": "the servers into .mcp.json",
    "--print": "-p",
}


def advice_on(unknown: Sequence[str]) -> str:
    """Return a sentence for each of these arguments that is such a flag, or "" if none is."""
    flags = dict.fromkeys(word.partition("=")[0] for word in unknown)
    sentences = [
        f"For Claude Code's {flag}, write {_OURS[flag]}." for flag in flags if flag in _OURS
    ]
    return " ".join(sentences)
