"""A stream of any shape gives a response that can be stored and sent back, or a clear error."""

import json

import pytest

from agentrepl.core.events import Outcome, ResponseFinished
from tests.support.agent_rig import Rig, tool
from tests.support.fuzzing import assert_storable, no_crash_is_logged, seeds, spoiled
from tests.support.mock_api import Cited, HttpError, Raw, Reply, ServerUse, Thinking, Use
from tests.support.providers import CHAT, CLAUDE, GATEWAY, RESPONSES, providers

__all__ = ["no_crash_is_logged", "providers"]

PAGE = {"type": "web_search_result", "url": "https://a.example", "title": "A"}
SEARCH = (
    ServerUse("web_search", {"query": "a"}, id="srvtoolu_1"),
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [PAGE]},
    Cited("So.", {**PAGE, "type": "web_search_result_location", "cited_text": "a"}),
)


@seeds(2)
@pytest.mark.parametrize("name", [CLAUDE, RESPONSES, CHAT])
async def test_any_field_of_any_chunk_may_hold_anything(providers, name, random, tmp_path):
    api, due = providers.mock(name), []
    rules, take = api._rules if name == CLAUDE else api.rules, api._take
    rules.check = lambda body: None  # it would not know what it had sent
    rules.flavour = random.choice(["", "openrouter", "gemini"])

    def take_spoiled(raw):
        steps = take(raw)
        if not (due and due.pop()):
            return steps
        chunks = spoiled([each for each in steps if isinstance(each, dict)], random)
        kinds = (each.get("type") if isinstance(each, dict) else None for each in chunks)
        return [
            Raw(f"event: {json.dumps(kind)[1:-1]}\ndata: {json.dumps(chunk)}\n\n".encode())
            for kind, chunk in zip(kinds, chunks, strict=True)
        ]

    api._take = take_spoiled
    api.otherwise(Reply("Fine."))
    async with Rig(providers.model(name), tmp_path, tools=[tool("echo")]) as rig:
        for _ in range(12):
            more = SEARCH * (name == CLAUDE and random.random() < 0.3)
            api.add(Reply(Thinking("Hm."), "Look.", *more, Use("echo", {"a": 1}), Use("echo", {})))
            due.append(True)
            await rig.ask()
        assert (await rig.ask()).outcome is Outcome.DONE
    assert_storable(rig.events)


ERRORS = [
    {"type": "exceed_context_size_error", "n_prompt_tokens": 90_000, "n_ctx": 80_000},
    {"message": "messages.0.content.1.image: not valid", "details": {"error_code": "a"}},
    {"message": "max_tokens: 9000 > 4096", "code": 400, "param": "max_tokens"},
    {"message": "Invalid schema for function 'echo' at tools[0]", "type": "server_error"},
]
LISTED = {
    "created": 1,
    "context_length": 90_000,
    "max_input_tokens": 90_000,
    "max_tokens": 9000,
    "meta": {"n_ctx": 90_000},
    "top_provider": {"max_completion_tokens": 9000},
    "capabilities": {"effort": {"supported": True, "low": {"supported": True}}},
}


@seeds(1)
@pytest.mark.parametrize("name", [GATEWAY, CHAT])
async def test_an_error_or_a_list_of_models_may_hold_anything(providers, name, random, tmp_path):
    api = providers.mock(name)
    api.models = [{"id": f"m{n}", **spoiled(LISTED, random, 6)} for n in range(100)]
    api.otherwise(Reply("Fine."))
    model = providers.model(name)
    async with Rig(model, tmp_path, tools=[tool("echo")]) as rig:
        for info in (await model.provider.list_models()).values():
            assert 0 < (info.context_window or 1) < 10**15 and 0 < info.max_tokens < 10**15
        for error in random.choices(ERRORS, k=12):
            body = json.dumps(spoiled({"error": error}, random)).encode()
            api.add(HttpError(random.choice((400, 413, 500)), body=body))
            await rig.ask()
    api.rejections.clear()  # the mock does not know the limits that its errors gave
    assert_storable(rig.events)


@pytest.mark.parametrize("count", [-5, 10**400, float("inf")], ids=["negative", "huge", "inf"])
@pytest.mark.parametrize("name", [GATEWAY, RESPONSES, CHAT])
async def test_a_count_of_tokens_that_cannot_be_is_taken_as_unknown(
    providers, name, count, tmp_path
):
    providers.mock(name).add(Reply("One.", usage={"input_tokens": count}), Reply("Two."))
    async with Rig(providers.model(name), tmp_path, tools=[]) as rig:
        assert [(await rig.ask()).outcome for _ in range(2)] == [Outcome.DONE] * 2
    assert rig.of(ResponseFinished)[0].usage.input_tokens == 0
