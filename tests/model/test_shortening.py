from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core.blocks import TextBlock, ThinkingBlock, ToolResultBlock, ToolUseBlock
from agentrepl.model.providers.claude.messages_api import message_json
from agentrepl.model.request import Message, size_of
from agentrepl.model.shortening import shorten
from tests.support.api_rules import Rules

TEXT = st.builds(lambda unit, n: "a" + unit * n, st.sampled_from('x"語\n'), st.integers(0, 20_000))
STEP = st.tuples(st.lists(TEXT, max_size=3), TEXT, st.booleans())


def conversation(prompt, steps):
    messages = [Message("user", (TextBlock.of(prompt),))]
    for number, (outputs, words, has_prompt) in enumerate(steps):
        ids = [f"c{number}_{index}" for index in range(len(outputs))]
        said = TextBlock.of(words)
        thinking = ThinkingBlock.of(words).with_signature("stale")
        calls = [ToolUseBlock.of(i, "t", {"a": [words]}) for i in ids]
        results = [ToolResultBlock(id_, output) for id_, output in zip(ids, outputs, strict=True)]
        messages.append(Message("assistant", (thinking, said, *calls)))
        messages.append(Message("user", (*results, *[said] * (has_prompt or not results))))
    return messages


@given(TEXT, st.lists(STEP, min_size=1, max_size=12), st.integers(3000, 100_000))
def test_what_is_left_fits_and_is_a_valid_history(prompt, steps, most_bytes):
    messages = shorten(conversation(prompt, steps), most_bytes)
    assert size_of(messages) <= most_bytes * 1.5  # characters differ in bytes, so the caller loops
    body = {"model": "claude-opus-5-6", "max_tokens": 9}
    Rules().check({**body, "messages": [message_json(message) for message in messages]})
    assert messages[0].blocks[0].text[:100].startswith(prompt[:50])
