from agentrepl.core.calls import Hunk
from agentrepl.core.events import Compacted, Noticed, PromptSent, ResponseFinished, TurnEnded
from tests.store.importers.samples import PI, PI_START, calls, loaded, only, pi, texts


def test_calls_get_their_statuses_and_facts(tmp_path):
    events = loaded(tmp_path, PI)
    read, edit, make, stopped, cut = calls(events).values()
    assert (read.result.output, read.facts.last_line, read.facts.total_lines) == (
        "1\tx\ny\n",
        4,
        10,
    )
    assert edit.facts.changes[0].hunks == (Hunk(4, 4, (" x", "+y")), Hunk(20, 21, ("-a", "+b")))
    assert (make.status, make.facts.exit_code, make.result.output) == ("failed", 2, "no rule")
    assert make.arguments["timeout"] == 30_000
    assert (stopped.status, cut.status) == ("cancelled", "interrupted")
    assert texts(Noticed, events) == ["You ran ls"]
    assert only(Compacted, events)[0].tokens_before == 70
    assert sum(x.cost_usd or 0 for x in only(ResponseFinished, events)) == 0.5


def test_a_failed_request_ends_the_turn_with_its_message(tmp_path):
    failed = pi(
        "assistant", stopReason="error", errorMessage='400 {"error":{"message":"too long"}}'
    )
    [end] = only(TurnEnded, loaded(tmp_path, [PI_START, failed]))
    assert (end.outcome, end.error) == ("failed", "400 too long")


def test_a_fork_in_the_tree_is_marked(tmp_path):
    tree = [("a", None), ("b", "a"), ("b", "a"), ("c", "a")]
    entries = [{**pi("user", content=name), "id": name, "parentId": up} for name, up in tree]
    shown = texts(PromptSent | Noticed, loaded(tmp_path, [PI_START, *entries]))
    assert [text[:9] for text in shown] == ["a", "b", "Went back", "c"]
