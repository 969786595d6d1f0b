"""Going on from another agent's log, against the strict mocks of all three APIs."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from agentrepl.cli.logs import copy_of_log
from agentrepl.core.events import CallFinished, Compacted, Outcome, PromptSent, ResponseFinished
from agentrepl.store import index
from agentrepl.store.log import Log
from tests.support.agent_rig import Rig
from tests.support.command import run
from tests.support.mock_api import Reply, Use
from tests.support.providers import CHAT, GATEWAY, RESPONSES, history_of, providers
from tests.support.pty import in_terminal
from tests.support.screen import ENTER

__all__ = ["providers", "run"]

every_api = pytest.mark.parametrize("name", [GATEWAY, RESPONSES, CHAT])


def claude(role, content, uuid, parent=None, **more):
    message = {"role": role, "content": content, "id": "msg", "usage": {"input_tokens": 900_000}}
    head = {"type": role, "uuid": uuid, "parentUuid": parent, "sessionId": "s", "cwd": "/old"}
    return {**head, "message": message, **more}


def use(call_id, name="Bash", **arguments):
    block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
    return claude("assistant", [block], f"use-{call_id}")


def result(call_id, text):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
    return claude("user", [block], f"result-{call_id}")


def saved(path: Path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


MESSY = (
    claude("assistant", [{"type": "text", "text": "unprompted"}], "a0"),
    claude("user", "fix the build", "u1", "a0"),
    claude("assistant", [{"type": "thinking", "thinking": "private", "signature": "x"}], "a1"),
    use("call|1", command="make"),
    use("call 2", "odd.name", ratio=float("nan")),
    result("call 2", "second \ud83d"),
    result("call|1", "first"),
    result("unknown", "orphan"),
    use("call_3", command="sleep 100"),
    claude("assistant", "Quota reached", "a2", isApiErrorMessage=True),
    claude("user", "still there?", "u2", "a2"),
)


@every_api
async def test_a_messy_log_becomes_a_valid_history_that_resumes(providers, name, tmp_path):
    source, api = saved(tmp_path / "log.jsonl", *MESSY), providers.mock(name)
    before = source.read_bytes()
    api.add(Reply(Use("list_dir", {})), Reply("One."), Reply("Two."))
    with closing(copy_of_log(source, tmp_path)) as log:
        async with Rig(providers.model(name), tmp_path, log=log) as rig:
            assert not rig.agent.usage.breakdown().total.requests
            assert (await rig.ask("go on")).outcome is Outcome.DONE
    with closing(Log.resume(log.id)) as log:
        async with Rig(providers.model(name), tmp_path, log=log) as rig:
            assert (await rig.ask("more")).outcome is Outcome.DONE
    sent = history_of(api.requests[0])
    words = ["unprompted", "fix the build", "make", "first", "second", "no result", "still there?"]
    places = [sent.index(each) for each in (*words, "(Claude Code), in /old", "go on")]
    assert places == sorted(places)
    assert ("private" in sent, "orphan" in sent, len(api.requests)) == (False, False, 3)
    assert source.read_bytes() == before


async def test_the_model_is_told_of_the_other_agent_after_a_rewind_too(providers, tmp_path):
    providers.claude.add(Reply("Done."))
    with closing(copy_of_log(saved(tmp_path / "log.jsonl", *MESSY), tmp_path)) as whole:
        *_, last = (each for each in whole.past.events if type(each) is PromptSent)
    with closing(Log.fork(whole.id, tmp_path, last.seq)) as log:
        async with Rig(providers.model(GATEWAY), tmp_path, log=log) as rig:
            assert (await rig.ask("instead")).outcome is Outcome.DONE
    sent = history_of(providers.claude.requests[0])
    assert (sent.count("held in another agent"), "still there?" in sent) == (1, False)


def codex(kind, **payload):
    return {"timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload}


def codex_turn(word):
    answer = [{"type": "output_text", "text": f"{word} answer"}]
    yield codex("event_msg", type="user_message", message=word)
    yield codex("response_item", type="message", role="assistant", content=answer)


def claude_turn(word, parent):
    yield claude("user", word, word, parent)
    yield claude("assistant", [{"type": "text", "text": f"{word} answer"}], f"{word}-a", word)


def gemini_turn(word):
    yield {"id": word, "type": "user", "content": word}
    yield {"id": f"{word}-a", "type": "gemini", "content": f"{word} answer"}


def pi_turn(word, parent):
    for id_, to, role in ((word, parent, "user"), (f"{word}-a", word, "assistant")):
        text = [{"type": "text", "text": word + " answer" * (role != "user")}]
        yield {
            "type": "message",
            "id": id_,
            "parentId": to,
            "message": {"role": role, "content": text},
        }


PI = {"type": "session", "id": "s", "cwd": "/old"}
BRANCHED = {
    "claude": [
        *claude_turn("one", None),
        *claude_turn("lost", "one-a"),
        *claude_turn("two", "one-a"),
    ],
    "codex": [
        codex("session_meta", id="s", cwd="/old"),
        *codex_turn("one"),
        codex("compacted", message=""),  # its summary is encrypted
        *codex_turn("lost"),
        *codex_turn("lost too"),
        codex("event_msg", type="thread_rolled_back", num_turns=2),
        *codex_turn("two"),
    ],
    "gemini": [
        {"sessionId": "s", "projectHash": "h"},
        *gemini_turn("one"),
        *gemini_turn("lost"),
        {"$rewindTo": "lost"},
        *gemini_turn("two"),
    ],
    "pi, back to a branch that it had left": [
        PI,
        *pi_turn("one", None),
        *pi_turn("lost", None),
        *pi_turn("two", "one-a"),
    ],
    "pi, with messages kept after a summary": [
        PI,
        *pi_turn("lost", None),
        *pi_turn("one", "lost-a"),
        {
            "type": "compaction",
            "id": "c",
            "parentId": "one-a",
            "summary": "S",
            "firstKeptEntryId": "one",
        },
        *pi_turn("two", "c"),
    ],
}


@pytest.mark.parametrize("agent", BRANCHED)
async def test_the_model_gets_what_the_other_model_last_had(providers, agent, tmp_path):
    source = saved(tmp_path / "log.jsonl", *BRANCHED[agent])
    with closing(copy_of_log(source, tmp_path)) as log:
        async with Rig(providers.model(GATEWAY), tmp_path, log=log) as rig:
            messages = rig.agent.history.request().messages
    texts = [block.text for message in messages for block in message.blocks]
    assert [each for each in texts if each[0] != "["] == ["one", "one answer", "two", "two answer"]


@every_api
@pytest.mark.parametrize("is_asked_for", [False, True])
async def test_a_log_beyond_the_window_is_compacted(providers, name, is_asked_for, tmp_path):
    long = ([{"type": "text", "text": "word " * 4000}], "next")
    turns = (claude(("assistant", "user")[n % 2], long[n % 2], f"n{n}") for n in range(1, 41))
    source, api = saved(tmp_path / "log.jsonl", *turns), providers.mock(name)
    api.add(Reply("The summary."), Reply("Done."))
    with closing(copy_of_log(source, tmp_path)) as log:
        async with Rig(providers.model(name, context_window=50_000), tmp_path, log=log) as rig:
            if is_asked_for:
                rig.agent.context.compact()
                await rig.idle()
            assert (await rig.ask("go on")).outcome is Outcome.DONE
    sent = history_of(api.requests[-1])
    assert ("The summary." in sent, "(Claude Code)" in sent, len(sent) < 50_000) == (True,) * 3
    assert (len(rig.of(Compacted)), bool(api.requests[0]["tools"])) == (1, True)


def test_a_subagents_calls_stay_under_their_task(tmp_path):
    inner = ({**each, "parent_tool_use_id": "t"} for each in (use("in"), result("in", "x")))
    records = claude("user", "go", "u"), use("t", "Task", prompt="look"), *inner, result("t", "y")
    with closing(copy_of_log(saved(tmp_path / "log.jsonl", *records), tmp_path)) as log:
        task, nested = (each for each in log.past.events if type(each) is ResponseFinished)
        ends = [(e.call_id, e.parent_id) for e in log.past.events if type(e) is CallFinished]
    assert ends == [(nested.calls[0].id, task.calls[0].id), (task.calls[0].id, None)]


def test_resume_takes_another_agents_id_and_names_what_is_no_log(providers, run, tmp_path):
    home = tmp_path / "claude"
    saved(home / "projects/old/7acd37a8-2745.jsonl", *MESSY)
    providers.claude.add(Reply("Going on."))
    done = run("-p", "-r", "7acd", "go on", CLAUDE_CONFIG_DIR=str(home))
    assert (done.returncode, done.stdout) == (0, "Going on.\n"), done.stderr
    assert "fix the build" in history_of(providers.claude.requests[0])
    [ours] = index.listings()
    saved(tmp_path / "silent.jsonl", PI)
    causes = {"gone.jsonl": "no such file", "silent.jsonl": "Nothing was said", ours.path: "its id"}
    for name, cause in causes.items():
        done = run("-p", "-r", str(name), "go on")
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert len(index.listings()) == 1


def test_a_key_in_the_viewer_goes_on_from_the_log(providers, tmp_path):
    source = saved(tmp_path / "log.jsonl", *MESSY)
    providers.claude.add(Reply("Going on."))
    with in_terminal("view", str(source), folder=tmp_path, size=(120, 40)) as user:
        user.see("C continue")
        user.send("C")
        user.see("a copy of the Claude Code log")
        user.send("go on", ENTER)
        user.see("Going on.")
        user.send("/quit", ENTER)
        assert (user.exit_code(), user.is_restored) == (0, True)
    assert "fix the build" in history_of(providers.claude.requests[0])


def test_secrets_in_the_log_are_neither_sent_nor_stored(providers, run, tmp_path):
    secrets = ["onDisk4821x", "rotated7731y", "inUrl5512z", "inEnv9043w", "ruled text", "MIIEvQIBA"]
    on_disk, rotated, in_url, in_environment, ruled, key = secrets
    (tmp_path / ".env").write_text(f"API_KEY={on_disk}\n")
    pem = f"-----BEGIN PRIVATE KEY-----\n{key * 7}\n-----END PRIVATE KEY-----"
    records = (
        claude("user", "deploy", "u"),
        *(use("1", "Read", file_path="/old/.env"), result("1", f"1→DB_PASSWORD={rotated}")),
        *(use("2", command="./run"), result("2", f"key {on_disk}\nhttps://me:{in_url}@git.test")),
        *(use("3", command="env"), result("3", f"CI=1\nNPM_TOKEN={in_environment}")),
        *(use("4", command="cat hr/pay.txt"), result("4", ruled)),
        *(use("5", command="cat server.pem"), result("5", pem)),
        *(use("6", command=f"login {rotated}"), result("6", 'password = "test"')),
        claude("assistant", [{"type": "text", "text": f"It is {rotated}."}], "a"),
    )
    source = saved(tmp_path / "log.jsonl", *records)
    providers.claude.add(Reply("Going on."))
    done = run("-p", "--deny", "read(hr/**)", "-r", str(source), "go on")
    assert done.returncode == 0, done.stderr
    [ours] = index.listings()
    for text in (history_of(providers.claude.requests[0]), Path(ours.path).read_text()):
        assert [each for each in secrets if each in text] == []
        assert all(each in text for each in ("DB_PASSWORD=[withheld:", "CI=1", r"= \"test\""))


def test_a_rewind_offers_no_files_that_the_other_agent_changed(providers, tmp_path):
    patch = [{"oldStart": 1, "newStart": 1, "lines": ["-a", "+b"]}]
    edit = use("e", "Edit", file_path="/old/a.py", old_string="a", new_string="b")
    edited = {**result("e", "ok"), "toolUseResult": {"filePath": "a.py", "structuredPatch": patch}}
    source = saved(tmp_path / "log.jsonl", claude("user", "edit", "u"), edit, edited)
    with in_terminal("-r", str(source), folder=tmp_path, size=(120, 40)) as user:
        user.see("a copy of the Claude Code log")
        user.send("/rewind", ENTER)
        user.see("c conversation")
        user.see("what 1 call changed with no snapshot")
        user.see_no("f files")
