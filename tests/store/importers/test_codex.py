import pytest

from agentrepl.core.calls import Hunk
from agentrepl.core.events import Compacted, Noticed, PromptSent, ResponseFinished, Usage
from tests.store.importers.samples import (
    CODEX,
    CODEX_START,
    calls,
    event,
    function,
    item,
    lines,
    loaded,
    only,
    output,
    statuses,
    texts,
)

SERVER = [
    CODEX_START,
    function("serve", "exec_command", cmd="serve"),
    output("serve", "up\n", "running with session ID 5"),
]


def test_polls_fold_into_their_command_and_patches_are_numbered(tmp_path):
    events = loaded(tmp_path, CODEX)
    assert statuses(events) == {
        "make": "failed",
        "patch": "succeeded",
        "search": "succeeded",
        "push": "cancelled",
        "open": "interrupted",
    }
    make, patch, *_ = calls(events).values()
    assert (make.result.output, make.facts.exit_code) == ("one\ntwo\n", 3)
    assert patch.arguments == {"input": "*** Begin Patch"}
    assert patch.facts.changes[0].hunks == (Hunk(4, 4, (" x", "--- y", "+z")),)
    assert patch.facts.changes[1].kind == "created"


def test_what_is_logged_twice_is_shown_and_counted_once(tmp_path):
    events = loaded(tmp_path, CODEX)
    assert texts(PromptSent, events) == ["Build the café"]
    assert texts(ResponseFinished, events) == ["On it."]
    spent = [(x.model, x.usage) for x in only(ResponseFinished, events) if x.usage != Usage()]
    assert spent == [("gpt-x", Usage(40, 7, 60))]
    assert [x.summary for x in only(Compacted, events)] == ["Short"]
    assert not only(Noticed, events)


def test_the_same_prompt_may_be_sent_twice(tmp_path):
    said = [item("message", role="user", content="go"), event("user_message", message="go")]
    assert texts(PromptSent, loaded(tmp_path, [CODEX_START, *said, *said])) == ["go", "go"]


def test_a_command_that_outlives_its_turn_is_running_until_its_late_end(tmp_path):
    running = calls(loaded(tmp_path, [*SERVER, event("task_complete")]))["serve"]
    assert (running.facts.job_running, running.result.output) == (True, "up\n")
    end = event("exec_command_end", call_id="serve", exit_code=1, aggregated_output="up\ndown\n")
    ended = calls(loaded(tmp_path, [*SERVER, event("task_complete"), end]))["serve"]
    assert (ended.status, ended.result.output) == ("failed", "up\ndown\n")


def test_typed_input_has_a_row_and_can_end_its_command(tmp_path):
    typed = [
        function("keys", "write_stdin", session_id=5, chars="q"),
        output("keys", "bye", "exited with code 0"),
    ]
    found = calls(loaded(tmp_path, [*SERVER, *typed]))
    assert (found["serve"].result.output, found["keys"].result.output) == ("up\nbye", "bye")


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("write_stdin failed: stdin is closed", "failed"),
        ("apply_patch verification failed: no such lines", "failed"),
        ("Exit code: 1\nWall time: 0 seconds\nOutput:\n", "failed"),
        ('{"output":"","metadata":{"exit_code":1}}', "failed"),
        ("Wall time: 2 seconds\naborted by user", "cancelled"),
        ("patch rejected by user", "cancelled"),
        ("Exit code: 0\nWall time: 0 seconds\nOutput:\nrejected by user", "succeeded"),
        ("Plan updated", "succeeded"),
    ],
)
def test_the_status_is_read_from_the_text(tmp_path, text, status):
    assert statuses(loaded(tmp_path, [*SERVER[:2], output("serve", text)])) == {"serve": status}


def test_a_spawned_agent_nests_under_its_call(tmp_path):
    (tmp_path / "rollout-today-kid.jsonl").write_text(lines(SERVER))
    spawn = [
        function("spawn", "spawn_agent", message="Serve"),
        output("spawn", '{"agent_id":"kid"}'),
    ]
    assert calls(loaded(tmp_path, [CODEX_START, *spawn]))["spawn"].nested_calls == 1
