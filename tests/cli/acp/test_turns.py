"""What an editor sees of a turn, and what its answers do."""

import asyncio
import base64
import json

import pytest

from agentrepl.core.json_rpc import ErrorCode, RpcError
from tests.support.editor import editing
from tests.support.media import image
from tests.support.mock_api import Cut, Gate, HttpError, Reply, Text, Thinking, Use
from tests.support.servers import results, until
from tests.support.settings_files import user_file


def bash(command, **more):
    return Reply(Use("bash", {"command": command, **more}))


def words(call):
    return "\n".join(each["content"]["text"] for each in call["content"] if "content" in each)


async def test_an_edit_is_shown_approved_undone_and_redone(api, tmp_path):
    (file := tmp_path / "a.py").write_text("one\ntwo\nthree")
    todos = [{"content": "Fix it", "status": "completed"}]
    api.add(
        Reply(
            Thinking("Hm, let me think it over."), "Looking.", Use("read", {"file_path": "a.py"})
        ),
        Reply(
            Use("todo_write", {"todos": todos}),
            Use("edit", {"file_path": "a.py", "old_string": "two", "new_string": "2"}),
        ),
        Reply("It is done, and this comes in pieces."),
    )
    async with editing() as editor:
        session = await editor.new(tmp_path)
        assert await editor.prompt(session, "fix it", answers="y") == "end_turn"
        assert file.read_text() == "one\n2\nthree"
        texts = {"oldText": "one\ntwo\nthree", "newText": "one\n2\nthree"}
        diff = {"type": "diff", "path": str(file), **texts}
        read, _, edit = editor.calls(session)
        assert (read["title"], read["kind"], read["status"]) == (
            "Read File a.py",
            "read",
            "completed",
        )
        assert (edit["kind"], edit["locations"]) == ("edit", [{"path": str(file), "line": 2}])
        assert diff in edit["content"] and diff in editor.questions[0]["toolCall"]["content"]
        assert editor.text(session, "agent_thought_chunk") == "Hm, let me think it over."
        assert editor.text(session) == "Looking.It is done, and this comes in pieces."
        assert len(editor.updates(session, "agent_message_chunk")) > 2
        assert editor.updates(session, "plan")[0]["entries"] == [todos[0] | {"priority": "medium"}]
        usage = editor.updates(session, "usage_update")[-1]
        assert 0 < usage["used"] < usage["size"] and usage["cost"]["amount"] > 0
        assert editor.updates(session, "session_info_update")[0]["title"] == "fix it"

        await editor.prompt(session, "/calls")
        assert "3  Edit" in editor.text(session)
        await editor.prompt(session, "/undo", answers="n")
        assert file.read_text() == "one\n2\nthree"
        await editor.prompt(session, "/undo 3", answers="y")
        assert file.read_text() == "one\ntwo\nthree"
        assert editor.calls(session)[2]["title"] == "Edit File a.py (undone)"
        await editor.prompt(session, "/redo", answers="y")
        assert file.read_text() == "one\n2\nthree"
    assert "ask_user" not in [tool["name"] for tool in api.requests[0]["tools"]]


@pytest.mark.parametrize(
    ("answer", "stop"),
    [
        ("n", "end_turn"),
        ("never offered", "end_turn"),
        ({}, "end_turn"),
        (RpcError(-32601, "no such method"), "end_turn"),
        ({"outcome": {"outcome": "cancelled"}}, "cancelled"),
    ],
)
async def test_all_but_a_yes_refuses(api, tmp_path, answer, stop):
    (tmp_path / "keep").write_text("x")
    api.add(bash("rm keep # \u202e"))
    async with editing() as editor:
        session = await editor.new(tmp_path)
        assert await editor.prompt(session, "go", answers=[answer]) == stop
        asked, [call] = editor.questions[0]["toolCall"], editor.calls(session)
    assert (tmp_path / "keep").exists() and call["status"] == "failed"
    assert "deletes keep" in words(asked) and "\u202e" not in asked["title"] + words(asked)


async def test_a_failed_command_gives_its_output_its_code_and_its_changes(api, tmp_path):
    (tmp_path / "old").write_text("bye\n")
    api.add(bash("rm old; printf '\\033[31m```\\n'; exit 3"), Reply("It failed."))
    async with editing() as editor:
        await editor.prompt(session := await editor.new(tmp_path), "go", answers="y")
    [call] = editor.calls(session)
    assert (call["status"], call["rawOutput"]) == ("failed", {"exit_code": 3})
    assert words(call) == "````\n```\n````"
    assert (call["content"][1]["oldText"], call["content"][1]["newText"]) == ("bye\n", "")


async def test_a_call_that_asks_twice_needs_both_answers(api, tmp_path):
    (tmp_path / ".git").mkdir()
    api.add(bash("rm -rf .git"))
    async with editing() as editor:
        await editor.prompt(await editor.new(tmp_path), "go", answers="yn")
    assert len(editor.questions) == 2 and (tmp_path / ".git").exists()


async def test_a_rule_holds_in_its_own_conversation_alone(api, tmp_path):
    api.add(*[bash("mkdir -p a"), Reply("Made.")] * 2, bash("mkdir -p a"))
    async with editing() as editor:
        first, second = await editor.new(tmp_path), await editor.new(tmp_path)
        await editor.prompt(first, "go", answers="a")
        await editor.prompt(first, "again")
        await editor.prompt(second, "go", answers="n")
    assert [each["sessionId"] for each in editor.questions] == [first, second]


async def test_a_question_that_nobody_answers_in_time_is_refused(api, tmp_path):
    user_file("[permissions]\nconfirm_timeout = 1\n")
    api.add(bash("touch made"))
    api.otherwise(Reply("Not done."))
    async with editing() as editor:
        assert await editor.prompt(await editor.new(tmp_path), "go") == "end_turn"
    assert editor.questions and not (tmp_path / "made").exists()
    assert ("$/cancel_request", {"requestId": 1}) in editor.received


async def test_a_prompt_is_also_cancelled_by_the_id_of_its_request(api, tmp_path):
    api.add(Reply(Text("Half", Gate())))
    async with editing() as editor:
        session = await editor.new(tmp_path)
        turn = asyncio.create_task(editor.prompt(session, "go"))
        await until(lambda: "Half" in editor.text(session))
        for other in (2, "3", None, [3]):
            editor.connection.notify("$/cancel_request", {"requestId": other})
        await editor.request("session/list")
        assert not turn.done()
        editor.connection.notify("$/cancel_request", {"requestId": 3})
        assert await turn == "cancelled"


async def test_signing_in_is_refused_with_where_the_key_comes_from(api):
    async with editing() as editor:
        with pytest.raises(RpcError, match="ANTHROPIC_API_KEY") as refused:
            await editor.request("authenticate", methodId="login")
    assert refused.value.code == ErrorCode.INVALID_PARAMS


async def test_a_cancel_stops_a_stream_a_question_and_a_command(api, tmp_path):
    gate = Gate()
    api.add(Reply(Text("Half", gate)), bash("touch made"), bash("echo $((6*7)); sleep 99"))
    api.add(Reply("Still here."))
    async with editing() as editor:
        session = await editor.new(tmp_path)
        for is_there, answers in (
            (lambda: "Half" in editor.text(session), ""),
            (lambda: editor.questions, ""),
            (lambda: "42" in words(editor.calls(session)[-1]), "y"),
        ):
            turn = asyncio.create_task(editor.prompt(session, "go", answers=answers))
            await until(is_there)
            editor.cancel(session)
            assert await turn == "cancelled"
        assert [call["status"] for call in editor.calls(session)] == ["failed"] * 2
        assert await editor.prompt(session, "and?") == "end_turn"
    assert not (tmp_path / "made").exists()


async def test_a_broken_response_is_marked_and_a_failure_is_the_reply(api, tmp_path):
    api.add(Reply("Half.", Use("bash", '{"command": "l', Cut())), Reply("Whole."))
    api.add(HttpError(401, "bad key"))
    async with editing() as editor:
        session = await editor.new(tmp_path)
        await editor.prompt(session, "go")
        assert "does not count" in editor.text(session)
        assert editor.text(session).endswith("\n\nWhole.")
        assert editor.calls(session)[0]["status"] == "failed"
        with pytest.raises(RpcError, match="ANTHROPIC_API_KEY"):
            await editor.prompt(session, "more")


async def test_the_prompt_stays_open_until_the_model_has_heard_of_its_job(api, tmp_path):
    job = "until [ -e go ]; do sleep 0.05; done"
    api.add(bash(job, run_in_background=True), Reply("Started."), Reply("It has ended."))
    async with editing(mode="bypass") as editor:
        session = await editor.new(tmp_path)
        turn = asyncio.create_task(editor.prompt(session, "go"))
        await until(lambda: "Waiting for" in editor.text(session))
        (tmp_path / "go").touch()
        assert await turn == "end_turn" and editor.text(session).endswith("It has ended.")


async def test_files_and_images_are_attached_as_far_as_the_rules_allow(api, tmp_path):
    for name in ("my notes.txt", "other.txt", "denied.txt"):
        (tmp_path / name).write_text(f"first of {name}\nsecond of {name}\n")

    def embedded(name, text):
        return {"type": "resource", "resource": {"uri": (tmp_path / name).as_uri(), "text": text}}

    api.add(Reply("Seen."))
    async with editing(deny=["read(denied.txt)"]) as editor:
        session = await editor.new(tmp_path)
        await editor.prompt(
            session,
            "see",
            {"type": "resource_link", "uri": (tmp_path / "my notes.txt").as_uri() + "#L2:2"},
            embedded("new.txt", "unsaved words about @other.txt"),
            embedded("denied.txt", "first of denied.txt"),
            {"type": "image", "mimeType": "image/png", "data": base64.b64encode(image()).decode()},
        )
        assert "Not attached: denied.txt" in editor.text(session)
    sent = json.dumps(api.requests[0]["messages"])
    assert "second of my notes" in sent and "unsaved words" in sent and "image/png" in sent
    assert "first of" not in sent


async def test_a_subagents_calls_are_shown_and_its_words_are_its_result(api, tmp_path):
    api.add(Reply(Use("task", {"description": "Look", "prompt": "look"})))
    api.add(Reply(Use("list_dir", {"path": "."})), Reply("Nothing there."), Reply("Done."))
    async with editing() as editor:
        await editor.prompt(session := await editor.new(tmp_path), "go")
    task, nested = editor.calls(session)
    assert editor.text(session) == "Done." and "Nothing there." in words(task)
    assert nested["status"] == "completed" and results(api.requests[-1])
