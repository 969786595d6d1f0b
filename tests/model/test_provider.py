"""The interface is enough for a provider whose wire format is nothing like Claude's."""

import json

from agentrepl.core.blocks import StopReason, TextBlock, ThinkingBlock, ToolUseBlock
from agentrepl.core.config.settings import ApiSettings
from agentrepl.core.events import Outcome, ResponseFinished, RetryScheduled, TextDelta
from agentrepl.model import deltas, retries
from agentrepl.model.catalog import ModelInfo
from agentrepl.model.history import HistoryRules
from agentrepl.model.provider import MessageCache, RemoteModel
from agentrepl.model.request import Message, json_bytes
from tests.support.agent_rig import Rig, tool


class LineDecoder:
    def decode(self, chunk):
        yield deltas.BlockStarted(0, ThinkingBlock.of("Unsigned."))
        if "run" in chunk:
            yield deltas.BlockStarted(1, ToolUseBlock.of("", chunk["run"], {}))
            yield deltas.ResponseUpdated(stop_reason=StopReason.TOOL_USE)
        else:
            yield deltas.BlockStarted(1, TextBlock.of(""))
            yield deltas.TextAdded(1, chunk["say"])
        yield deltas.ResponseEnded()


class LineProvider:
    """It sends the kinds of a message's blocks as one line, and answers in one chunk."""

    api = ApiSettings()
    history_rules = HistoryRules()
    new_decoder = LineDecoder

    def __init__(self, *answers):
        self.bodies, self.encoded = [], []
        self._answers = list(answers)
        self._cache = MessageCache(self._line)

    def _line(self, message):
        self.encoded.append(message)
        return ", ".join(block.label for block in message.blocks).encode()

    def encode(self, request, choice):
        lines = [line.decode() for line in self._cache.encode(request.messages)]
        return json_bytes([choice.name, choice.effort, *lines])

    async def send(self, model, body, on_chunk):
        self.bodies.append(json.loads(body))
        on_chunk(self._answers.pop(0))

    async def list_models(self):
        return {"large": ModelInfo(None, 50_000, efforts=("low",))}

    async def warm_up(self):
        pass

    async def aclose(self):
        pass


async def test_a_turn_runs_by_the_providers_own_rules_and_encodes_each_message_once(tmp_path):
    provider = LineProvider({"run": "look"}, {"run": "look"}, {"say": "Done."})
    async with Rig(RemoteModel(provider, "small"), tmp_path, tools=[tool("look")]) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert provider.bodies[-1] == [
        "small",
        None,
        "text",
        *["thinking, tool use", "tool result"] * 2,
    ]
    assert len(provider.encoded) == 5
    assert [delta.text for delta in rig.of(TextDelta)] == ["Done."]


async def test_its_model_and_effort_can_be_chosen(tmp_path):
    provider = LineProvider({"say": "Hi."})
    async with Rig(RemoteModel(provider, "small"), tmp_path) as rig:
        (option,), problem = await rig.agent.models.list_models()
        rig.agent.models.set_model(option.name)
        rig.agent.models.set_effort("low")
        await rig.ask()
    assert (problem, provider.bodies) == ([], [["large", "low", "text"]])
    assert rig.of(ResponseFinished)[0].context_window == 50_000


async def test_a_chunk_that_trips_the_decoder_is_retried(tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY_SECONDS", 0.0001)
    async with Rig(RemoteModel(LineProvider({}, {"say": "Hi."}), "small"), tmp_path) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert [each.reason for each in rig.of(RetryScheduled)] == [
        "The server sent a garbled response"
    ]


def test_the_cache_forgets_a_message_that_no_history_holds():
    cache = MessageCache(lambda message: message.blocks[0].text.encode())
    kept = Message("user", (TextBlock.of("kept"),))
    for text in "abc":  # each is likely to get the address of the last
        assert cache.encode([kept, Message("user", (TextBlock.of(text),))])[1] == text.encode()
    assert len(cache) == 1
