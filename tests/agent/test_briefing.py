"""What the model is told without asking, and what it is not told twice."""

import pytest

from agentrepl.core.decision import Mode
from agentrepl.core.events import ResultsLeftOut
from agentrepl.model.scripted import Reply, ScriptedModel, Use
from tests.support.agent_rig import Rig, User

READ = Use("read", {"file_path": "a.py"})
TEXT = "".join(f"v{n} = {n}\n" for n in range(40))


def edit(old, new, name="a.py"):
    return Use("edit", {"file_path": name, "old_string": old, "new_string": new})


def steps(*calls):
    return [*(Reply(calls=(call,)) for call in calls), Reply("Done.")]


@pytest.fixture
def start(tmp_path):
    (tmp_path / "a.py").write_text(TEXT)

    def start(*replies, mode=Mode.BYPASS, **more):
        return Rig(ScriptedModel(replies), tmp_path, mode=mode, **more)

    return start


async def test_a_repeated_read_is_one_line_only_while_the_first_is_in_context(start, tmp_path):
    (tmp_path / "copy.py").write_text(TEXT)
    copy, task = (
        Use("read", {"file_path": "copy.py"}),
        Use("task", {"description": "d", "prompt": "p"}),
    )
    replies = [*steps(READ, READ, copy), Reply(calls=(task,)), *steps(READ), Reply("Done.")]
    async with start(*replies, *steps(READ, READ), Reply("Summary."), *steps(READ)) as rig:
        await rig.ask()
        first, again, other = rig.results
        assert (again.text, again.shown) == ("[Unchanged since you read these lines above.]", TEXT)
        assert other.text == first.text
        await rig.ask()
        assert rig.results[-1].text == first.text  # the subagent's
        rig.agent._conversation.emit(ResultsLeftOut((again.refers_to,)))
        await rig.ask()
        assert [each.text for each in rig.results[-2:]] == [first.text, again.text]
        rig.agent.context.compact("")
        await rig.idle()
        await rig.ask()
        assert rig.results[-1].text == first.text


async def test_a_miss_quotes_no_secret_even_before_anything_was_approved(start, tmp_path):
    secret = "sk-9f8e7d6c5b4a39281706f5e4"
    (tmp_path / ".env").write_text(f"API_KEY={secret}\n")
    (tmp_path / "a.py").write_text(f"name = 1\nkey = '{secret}'\n")
    calls = edit("name = 1\nkey = ''", "x"), edit("API_KEY=x", "y", ".env")
    async with start(*steps(*calls), mode=Mode.ASK, user=User()) as rig:
        await rig.ask()
    quoted, refused = rig.results
    assert "2\tkey = '[withheld:" in quoted.text and refused.error == "not read yet"
