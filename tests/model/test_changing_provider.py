"""A conversation moves between providers, is interrupted and resumed, and stays valid for each."""

import asyncio
import base64
import random

import pytest

from agentrepl.core.calls import Media, Result, Status
from agentrepl.core.events import Outcome, ResponseFinished
from agentrepl.core.runtime.errors import UsageError
from agentrepl.store import index
from agentrepl.store.log import Log
from agentrepl.tools.registry import WEB_SEARCH
from tests.support.agent_rig import Rig, tool
from tests.support.media import image
from tests.support.mock_api import (
    KEY,
    Cited,
    Cut,
    ErrorEvent,
    HttpError,
    Reply,
    ServerUse,
    Thinking,
    Use,
)
from tests.support.providers import CHAT, CLAUDE, GATEWAY, RESPONSES, history_of, providers
from tests.support.screen import ENTER, on_screen

__all__ = ["providers"]

MEDIA = Media("image/png", base64.b64encode(image()).decode())
PAGE = {"type": "web_search_result", "url": "https://example.com", "title": "Example"}


async def look(context):
    await asyncio.sleep(0)
    return Result(Status.SUCCEEDED, "Seen.", media=(MEDIA,))


TOOLS = [tool("look", look), tool("note"), WEB_SEARCH]


def search(call_id):
    result = {"type": "web_search_tool_result", "tool_use_id": call_id, "content": [PAGE]}
    citation = {**PAGE, "type": "web_search_result_location", "cited_text": "x"}
    return ServerUse("web_search", {"query": "q"}, id=call_id), result, Cited("Found.", citation)


@pytest.fixture
def converse(providers, tmp_path):
    """Hold one sitting of a stored conversation, and return its id."""

    async def converse(conversation_id, name, act):
        log = Log.resume(conversation_id) if conversation_id else Log()
        try:
            model = providers.model(name or log.metadata.model)
            rig = Rig(model, tmp_path, tools=TOOLS, log=log)
            async with rig.agent:
                await act(rig)
        finally:
            log.close()
        return log.id

    return converse


async def test_each_provider_gets_the_whole_conversation_and_only_its_own_key(providers, converse):
    providers.claude.add(Reply(Thinking("Claude ponders."), *search("srvtoolu_1"), Use("look", {})))
    providers.claude.add(Reply("First."), Reply("Fourth."), Reply("Fifth."))
    providers.responses.add(Reply(Thinking("GPT ponders."), Use("look", {})), Reply("Second."))
    providers.chat.add(Reply(Thinking("Work ponders."), Use("look", {})), Reply("Third."))

    async def act(rig):
        for name in (CLAUDE, RESPONSES, CHAT, GATEWAY, f"anthropic:{CLAUDE}"):
            rig.agent.models.set_model(name)
            assert (await rig.ask()).outcome is Outcome.DONE
        assert rig.agent.info.model == CLAUDE

    stored = index.conversations_folder() / await converse(None, CLAUDE, act) / index.LOG
    chat, gateway, last = map(
        history_of, (providers.chat.requests[0], *providers.claude.requests[-2:])
    )
    assert all(word in chat for word in ("Found.", "First.", "Second.", "Seen.", MEDIA.data))
    assert not any(word in chat + gateway for word in ("ponders", "srvtoolu_1", "citations"))
    assert ("Third." in last, "srvtoolu_1" in last, "ponders" in last) == (True, True, False)
    assert all(f"{who} ponders" in stored.read_text() for who in ("Claude", "GPT", "Work"))
    for mock, other in (
        (providers.responses, providers.chat),
        (providers.chat, providers.responses),
    ):
        assert not any(key in "".join(mock.seen_headers) for key in (KEY, other.key))


async def test_encrypted_reasoning_goes_back_after_a_resume_to_its_own_model(providers, converse):
    api = providers.responses
    api.add(Reply(Thinking("Hm."), "I look.", Use("note", '{ "spaced" :1}')), *[Reply("Ok.")] * 3)
    conversation_id = await converse(None, RESPONSES, Rig.ask)
    stored = index.conversations_folder() / conversation_id / index.LOG
    before = stored.read_bytes()
    await converse(conversation_id, None, Rig.ask)
    await converse(conversation_id, "openai:gpt-6.2-mini", Rig.ask)
    issued = [item for _, item, _, _ in api.rules.issued.values()]
    assert api.requests[2]["input"][1:4] == issued[:3]
    assert issued[0]["encrypted_content"]
    assert not any("id" in item for item in api.requests[3]["input"])
    assert stored.read_bytes().startswith(before)


async def test_choosing_the_model_of_a_resume_drops_the_last_ones_thinking(providers, converse):
    providers.chat.add(Reply(Thinking("Work ponders."), "One."))
    providers.claude.add(Reply("Two."))

    async def act(rig):
        rig.agent.models.set_model(CLAUDE)
        await rig.ask()

    await converse(await converse(None, CHAT, Rig.ask), CLAUDE, act)
    assert "ponders" not in history_of(providers.claude.requests[0])


def answers(dice, can_search):
    """A mock's answers by chance. Most turns end within a few requests."""

    def answer(body):
        if dice.random() < 0.08:
            return HttpError(dice.choice([400, 500]))
        blocks = [
            Thinking("Hm."),
            "Words.",
            " ",
            Use("look", {}),
            Use("note", {"a": "é"}, id=dice.choice([None, "same", "f.x:0", "long" * 14])),
            Use("note", '{"broken'),
        ]
        parts = dice.choices(blocks, [4, 4, 1, 1, 1, 0.5], k=dice.randint(0, 4))
        if can_search and "web_search_" in str(body.get("tools")) and dice.random() < 0.3:
            whole = search(f"srvtoolu_{dice.getrandbits(40)}")
            if dice.random() < 0.3:
                return Reply(whole[0], Use("note", {}))
            parts = [*whole, *parts]
        fault = [dice.choice([Cut(), ErrorEvent()])] * (dice.random() < 0.08)
        return Reply(*parts, *fault, stop=dice.choice([None] * 9 + ["max_tokens"]))

    return answer


@pytest.mark.parametrize("seed", range(4))
async def test_every_request_is_valid_whatever_happens(providers, converse, seed):
    dice, names = random.Random(seed), [CLAUDE, GATEWAY, RESPONSES, "openai:gpt-6.2-mini", CHAT]
    mocks = providers.claude, providers.responses, providers.chat
    for number, mock in enumerate(mocks):
        mock.otherwise(answers(random.Random(seed * 3 + number), mock is providers.claude))
    responses = []

    async def act(rig):
        for _ in range(7):
            if dice.random() < 0.5:
                rig.agent.models.set_model(dice.choice(names))
            stop_at = len(rig.events) + dice.choice([dice.randint(1, 14), 150])
            rig.on_event = lambda _, at=stop_at: (
                len(rig.events) == at and asyncio.get_running_loop().call_soon(rig.agent.interrupt)
            )
            await rig.ask()
            rig.on_event = None
        responses.extend(rig.of(ResponseFinished))

    conversation_id = await converse(None, CLAUDE, act)
    for _ in range(3):
        await converse(conversation_id, dice.choice([None, None, *names]), act)
    assert [mock.rejections for mock in mocks] == [[], [], []]
    assert all(mock.requests for mock in mocks)
    assert any(response.stop_reason == "interrupted" for response in responses)


async def test_a_provider_without_its_key_is_refused_and_nothing_changes(providers, tmp_path):
    async with Rig(providers.model(CHAT), tmp_path) as rig:
        with pytest.raises(UsageError, match="GEMINI_API_KEY is not set"):
            rig.agent.models.set_model("gemini:gemini-3-pro")
        assert (rig.agent.info.model, rig.events) == (CHAT, [])


async def test_the_command_lists_every_provider_and_changes_to_one(providers, tmp_path):
    providers.claude.models = [{"id": CLAUDE}]
    providers.chat.models = []
    providers.responses.models = [
        {"id": "text-embedding-4", "created": 3},
        *({"id": f"old-{number}", "created": 1} for number in range(9)),
        {"id": "gpt-6.2", "created": 2, "context_length": 400_000},
    ]
    providers.responses.add(Reply("From OpenAI."))
    async with on_screen(model=providers.model(CLAUDE), folder=tmp_path, size=(100, 30)) as user:
        await user.press("/model", ENTER)
        await user.see("3  openai     10 models")
        await user.see("listed no models")
        await user.see_dialog()
        await user.press("3")
        await user.see("1  openai:gpt-6.2  400k tokens")
        await user.see_dialog()
        await user.press("1")
        await user.see("The model is now openai:gpt-6.2")
        await user.press("go", ENTER)
        await user.see("From OpenAI.")
        await user.idle()
        await user.press("/model deepseek:any", ENTER)
        await user.see("DEEPSEEK_API_KEY is not set")
