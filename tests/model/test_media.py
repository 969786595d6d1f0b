import json

import pytest
from attrs import evolve

from agentrepl.core.blocks import MediaBlock
from agentrepl.core.calls import Call, Media, Result, Status
from agentrepl.core.events import Attachment, MediaDropped, Outcome, PromptSent, TurnEnded
from agentrepl.model import media_limits
from agentrepl.model.history import History
from agentrepl.model.providers.claude.messages_api import ClaudeHistoryRules, message_json
from agentrepl.model.request import Message, ModelRequest, json_bytes
from agentrepl.model.shortening import shorten
from agentrepl.store.codec import decode, encode
from agentrepl.tools.files.images import MAX_SENT_BYTES
from agentrepl.view.rows.source_text import raw_json
from tests.support.media import image, pdf
from tests.support.mock_api import HttpError, Reply, Thinking, Use

LARGEST = Media("image/png", "A" * (MAX_SENT_BYTES * 4 // 3))


def reading(*names):
    return Reply(Thinking("Hm."), *(Use("read", {"file_path": name}) for name in names))


def count(body, kind):
    return json.dumps(body["messages"]).count(f'"type": "{kind}"')


def encoded(message):
    return json_bytes(message_json(message))


def request(*counts):
    return ModelRequest("", (), tuple(Message("user", (MediaBlock(LARGEST),) * n) for n in counts))


def test_the_oldest_go_only_when_a_request_is_full_and_unseen_ones_last():
    assert media_limits.over_limits(request(25), 200_000) == ()
    assert media_limits.over_limits(request(30, 1), 200_000) == tuple(range(17))
    assert media_limits.over_limits(request(5, 28), 200_000) == tuple(range(5))
    assert media_limits.over_limits(request(31), 200_000) == (0, 1)


def test_attachments_are_stored_and_sent_and_their_bytes_are_not_text():
    prompt = PromptSent("What?", (Attachment("a.py", "x = 1"), Attachment("b", media=(LARGEST,))))
    history = History(ClaudeHistoryRules())
    history.apply(decode(json.loads(json.dumps(encode(prompt)))))
    (message,) = history.request().messages
    texts = [block.data.get("text") for block in message.blocks]
    assert texts == ["[Attached: a.py]\nx = 1", "[Attached: b]\n", None, "What?"]
    assert message.media == (LARGEST,) and 2000 < history.tokens < 3000
    assert len(encoded(shorten([message], 10_000)[0])) < 1000
    history.apply(MediaDropped((0,), "went"))
    assert b"[An image went.]" in encoded(history.request().messages[0])
    result = evolve(Result(Status.SUCCEEDED, "An image."), media=(LARGEST,))
    assert len(raw_json(Call("a", "read", result=result))) < 1000


async def test_many_screenshots_and_pages_stay_within_the_limits(start, api, tmp_path):
    (tmp_path / "a.png").write_bytes(image((2400, 40)))
    (tmp_path / "a.pdf").write_bytes(pdf(20))
    steps = reading(*["a.png"] * 25), reading(*["a.pdf"] * 4), Reply("Done.")
    # With no known window, no compaction makes room first.
    async with start(*steps, model="claude-haiku-4-5") as rig:
        rig.agent.window.tokens = None
        assert (await rig.ask()).outcome is Outcome.DONE
    assert [count(body, "image") for body in api.requests] == [0, 25, 0]
    assert (count(api.requests[2], "document"), count(api.requests[2], "thinking")) == (4, 0)


@pytest.mark.parametrize(
    ("message", "kept", "thinking"),
    [("messages.2.content.1.content.1: bad image", 2, 0), ("Could not process image", 2, 2)],
)
async def test_a_refused_image_leaves_for_good(start, api, tmp_path, message, kept, thinking):
    (tmp_path / "a").write_bytes(image())
    steps = reading("a", "a"), reading("a"), HttpError(400, message), Reply("Done.")
    async with start(*steps) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert (count(api.requests[3], "image"), count(api.requests[3], "thinking")) == (kept, thinking)
    resumed = History(ClaudeHistoryRules())
    for event in rig.events:
        if event.is_durable:
            resumed.apply(decode(json.loads(json.dumps(encode(event)))))
    assert resumed.request() == rig.agent.history.request()


async def test_a_refusal_with_no_media_to_blame_ends_the_turn(start):
    async with start(HttpError(400, "bad image")) as rig:
        await rig.ask()
    assert "bad image" in rig.of(TurnEnded)[0].error
