"""Released logs say some things only in words. These are their words, and must not be changed."""

import pytest

from agentrepl.model.history import History
from agentrepl.model.providers.claude.messages_api import ClaudeHistoryRules
from agentrepl.store.codec import decode, encode

OPENING = (
    "[Standing instructions from the user and the project. Follow them. A file in a subfolder "
    "applies there, and wins over a more general one. Each replaces any earlier version of itself.]"
)
RESUMED = "[The conversation was closed, and is resumed here. "


def note(text, **more):
    return decode({"type": "model_told", "text": text, **more})


def start(system):
    return decode({"type": "conversation_started", "workspace": "/", "system": system, "tools": []})


def section(source, version):
    return f'\n\n<instructions from="{source}" version="{version}">\nUse tabs.\n</instructions>'


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("[The user has turned plan mode on. You can read and search in the", "plan_mode_on"),
        ("[The user has turned plan mode off. You may change files and run", "plan_mode_off"),
        ("[The user changed files by undo or redo.\nTook back some of your", "files_restored"),
        (
            "[The user went back to this point of the conversation, but kept what was done to",
            "changes_forgotten",
        ),
        (RESUMED + "The shell is back in the workspace", "resumed"),
        (OPENING, "instructions"),
        ("[The user interrupted here.]", ""),
        ("[The user ran a command in the shell.]\n[The user has turned plan mode on.", ""),
    ],
)
def test_a_released_note_gets_its_kind_and_keeps_its_text(text, kind):
    upgraded = note(text)
    assert (upgraded.kind, upgraded.text) == (kind, text)
    assert decode(encode(upgraded)) == upgraded


def test_a_stored_kind_holds_even_if_it_is_unknown():
    assert note("[The user has turned plan mode on.", kind="later").kind == "later"


def test_the_date_is_read_only_from_a_note_on_resuming():
    assert note(RESUMED + "The date is now 2026-03-04. The shell is back").date == "2026-03-04"
    assert note("[The user ran a command.] The date is now 2026-03-04.").date == ""


def test_a_released_history_knows_its_instructions_until_a_summary_replaces_them():
    history = History(ClaudeHistoryRules())
    history.apply(start("Be brief." + section("before", "0") + OPENING + section("AGENTS.md", "1")))
    history.apply(note(OPENING + section("AGENTS.md", "2") + section(r"a\"b/CLAUDE.md", "3")))
    blocks = [{"type": "text", "text": "Yes."}]
    history.apply(decode({"type": "response_finished", "response_id": "r", "blocks": blocks}))
    assert history.instructions == {"AGENTS.md": "2", 'a"b/CLAUDE.md': "3"}

    history.apply(note(OPENING + section("unanswered", "4")))
    history.apply(decode({"type": "compacted", "summary": "So far."}))
    assert history.instructions == {"AGENTS.md": "1", "unanswered": "4"}


@pytest.mark.parametrize(
    ("status", "error", "needs_approval"),
    [
        ("blocked", "needs approval: writes a.txt", True),
        ("blocked", "denied by plan mode", False),
        ("failed", "needs approval: says the server", False),
    ],
)
def test_a_released_call_that_nobody_could_approve_is_marked(status, error, needs_approval):
    result = {"status": status, "text": "", "error": error}
    event = decode({"type": "call_finished", "call_id": "c", "result": result})
    assert event.result.facts.needs_approval is needs_approval
