import pytest

from agentrepl.core.calls import Hit, Hunk, Source
from agentrepl.core.events import Compacted, Noticed, PromptSent, ResponseFinished, TurnEnded, Usage
from tests.store.importers.samples import (
    CLAUDE,
    DOCUMENTS,
    answer,
    assistant,
    calls,
    claude,
    folded,
    lines,
    loaded,
    only,
    statuses,
    texts,
    use,
    user,
)

TASK = assistant("m", use("task", "Task", description="Look", prompt="Look around"))
SUBAGENT = [
    user("Look around", isSidechain=True, uuid="s1"),
    assistant("s", use("ls", "Bash", command="ls"), isSidechain=True, uuid="s2", parentUuid="s1"),
    user(answer("ls", "a"), isSidechain=True, uuid="s3", parentUuid="s2"),
]


def result_of(folder, name, content, extra=None, /, **arguments):
    records = [
        assistant("m", use("c", name, **arguments)),
        user(answer("c", content), toolUseResult=extra),
    ]
    return calls(loaded(folder, records))["c"].result


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_calls_get_their_statuses_and_facts(tmp_path):
    events = loaded(tmp_path, CLAUDE)
    read, grep, edit, test, push, last = calls(events).values()
    assert (read.result.output, read.duration_seconds) == ("a = 1\n\n", 2)
    assert (read.facts.first_line, read.facts.last_line, read.facts.total_lines) == (7, 8, 20)
    assert grep.facts.hits == (
        Hit("a-1-b.py", 3, "x = 1"),
        Hit("a-1-b.py", 4, "the total: 5:", ((4, 9),)),
        Hit("c.py", 9, "Total", ((0, 5),)),
    )
    assert (grep.facts.count, grep.facts.file_count) == (2, 2)
    assert edit.facts.changes[0].hunks == (Hunk(7, 7, ("-1", "+2")),)
    assert (test.status, test.facts.exit_code, test.result.output) == ("failed", 2, "1 failed")
    assert (push.status, push.result.error) == ("cancelled", "refused: not yet")
    assert last.status == "interrupted"


def test_the_conversation_has_its_title_folder_turns_and_compaction(tmp_path):
    events = loaded(tmp_path, CLAUDE)
    assert (folded(events).title, folded(events).workspace) == ("Fix the till", "/shop")
    assert texts(PromptSent, events) == ["Fix the café's till ☕🙂", "Go on"]
    assert [end.outcome for end in only(TurnEnded, events)] == ["interrupted", "done"]
    assert [(x.text, x.detail) for x in only(Noticed, events)] == [
        ("You ran ls", "```\ntill.py\n```")
    ]
    assert [(x.summary, x.tokens_before) for x in only(Compacted, events)] == [
        ("So far: the till.", 900)
    ]
    assert [event.seq for event in events] == sorted({event.seq for event in events})


def test_a_response_on_several_lines_keeps_its_id_and_counts_its_last_usage_once(tmp_path):
    events = loaded(tmp_path, CLAUDE)
    assert [row.response_id for row in folded(events).rows.values()][:3] == ["m1", "m1", "m2"]
    parts = [x for x in only(ResponseFinished, events) if x.response_id == "m1"]
    assert [x.usage for x in parts if x.usage != Usage()] == [Usage(10, 30, 0, 5)]
    assert {part.model for part in parts} == {"claude-x"}


def test_only_the_users_own_words_are_prompts(tmp_path):
    records = [
        user("Caveat", isMeta=True),
        user("<command-name>/model</command-name><command-args>opus</command-args>"),
        user([{"type": "text", "text": "<ide_selection>a</ide_selection>"}, {"text": "<b>Hi</b>"}]),
        claude("attachment", attachment={"type": "queued_command", "prompt": "And this"}),
    ]
    events = loaded(tmp_path, records)
    assert texts(PromptSent, events) == ["<b>Hi</b>", "And this"]
    assert texts(Noticed, events) == ["You ran /model opus"]
    assert len(only(TurnEnded, events)) == 1


def test_a_second_prompt_under_one_parent_is_a_rewind(tmp_path):
    events = loaded(tmp_path, [user("One", parentUuid="a"), user("Two", parentUuid="a")])
    assert texts(PromptSent, events) == ["One", "Two"]
    assert texts(Noticed, events)[0].startswith("Went back")


def test_early_late_and_repeated_records_pair_up_once(tmp_path):
    late = assistant("m", use("late", "Bash", command="a"), uuid="1")
    records = [
        user(answer("early", "Exit code 4", is_error=True)),
        assistant("m", use("early", "Bash", command="b")),
        late,
        late,
        user("Next"),
        user(answer("late", "ok")),
        user(answer("orphan", "?")),
    ]
    events = loaded(tmp_path, records)
    assert statuses(events) == {"early": "failed", "late": "succeeded", "orphan": "succeeded"}
    assert calls(events)["early"].facts.exit_code == 4
    assert [c.id for x in only(ResponseFinished, events) for c in x.calls] == ["early", "late"]


def test_other_tools_have_their_facts(tmp_path):
    links = 'Links: [{"title": "A", "url": "https://a.example"}]'
    assert result_of(tmp_path, "WebSearch", links).facts.sources == (
        Source("https://a.example", "A"),
    )
    image = [{"type": "image", "source": {"media_type": "image/png", "data": "AAAAAA=="}}]
    facts = result_of(tmp_path, "Read", image).facts
    assert (facts.media_type, facts.size_bytes) == ("image/png", 4)
    facts = result_of(tmp_path, "Glob", "a\nb\n(Results are truncated.)").facts
    assert (facts.count, facts.is_partial) == (2, True)
    assert result_of(tmp_path, "Glob", "No files found").facts.count == 0
    assert result_of(tmp_path, "Grep", "one\ntwo").facts.count == 2
    made = result_of(tmp_path, "Write", "ok", {"type": "create"}, file_path="a", content="x\ny\n")
    assert (made.facts.changes[0].kind, made.facts.changes[0].added) == ("created", 2)
    own_tag = "     1\t<system-reminder>a</system-reminder>"
    assert result_of(tmp_path, "Read", own_tag).output == own_tag[7:] + "\n"


@pytest.mark.parametrize("place", ["log/subagents", "talk/subagents", "."])
def test_a_subagents_file_nests_under_its_task(tmp_path, place):
    write(tmp_path / place / "agent-a1.jsonl", lines(SUBAGENT))
    done = user(answer("task", "Seen"), toolUseResult={"agentId": "a1"})
    transcript = folded(loaded(tmp_path, [TASK, done]))
    assert transcript.rows["task"].children == [transcript.rows["ls"]]
    assert transcript.rows["ls"].call.status == "succeeded"


def test_a_task_with_no_result_finds_its_subagent_by_the_prompt(tmp_path):
    write(tmp_path / "log/subagents/agent-a1.jsonl", lines(SUBAGENT))
    assert calls(loaded(tmp_path, [TASK]))["task"].nested_calls == 1


def test_a_subagent_in_the_same_file_nests_too(tmp_path):
    transcript = folded(loaded(tmp_path, [TASK, *SUBAGENT, user(answer("task", "Seen"))]))
    assert transcript.items == [transcript.rows["task"]]
    assert transcript.rows["task"].children == [transcript.rows["ls"]]


def test_a_subagents_unreadable_file_costs_only_itself(tmp_path):
    write(tmp_path / "agent-a1.jsonl", "\0" * 99)
    events = loaded(tmp_path, [TASK, user(answer("task", "Seen"), toolUseResult={"agentId": "a1"})])
    assert statuses(events) == {"task": "succeeded"}
    assert "binary" in texts(Noticed, events)[0]


@pytest.mark.parametrize(
    ("agent", "home"), [("x/../../subagents/agent-a1", "t"), ("a1", ".."), ("link", "t")]
)
def test_no_id_leads_out_of_the_logs_folder(tmp_path, agent, home):
    write(outside := tmp_path / "subagents/agent-a1.jsonl", lines(SUBAGENT))
    (tmp_path / "logs/agent-x").mkdir(parents=True)
    (tmp_path / "logs/agent-link.jsonl").symlink_to(outside)
    done = user(answer("task", "Seen"), toolUseResult={"agentId": agent}, sessionId=home)
    assert list(calls(loaded(tmp_path / "logs", [TASK, done]))) == ["task"]


def test_a_big_output_is_looked_for_beside_the_log_alone(tmp_path):
    write(outside := tmp_path / "big.txt", "not the log's")
    note = f"<persisted-output>\nToo large. Full output saved to: {outside}\n\nPreview (2KB):\nwh"
    assert result_of(tmp_path / "logs", "Bash", note).output_file is None
    write(inside := tmp_path / "logs/log/tool-results/big.txt", "whole")
    assert result_of(tmp_path / "logs", "Bash", note).output_file == str(inside.resolve())


@pytest.mark.parametrize("form", ["array", "request"])
def test_plain_messages_keep_repeated_prompts_and_server_tools(tmp_path, form):
    events = loaded(tmp_path, DOCUMENTS[form])
    assert texts(PromptSent, events) == ["yes, café"] * 2
    assert statuses(events) == {"web": "succeeded", "sum": "failed"}
    assert calls(events)["web"].facts.sources == (Source("https://a.example", "A"),)
    assert not only(Noticed, events)
