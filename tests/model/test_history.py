from agentrepl.core.blocks import ToolUseBlock, parse_block
from agentrepl.core.calls import Result
from agentrepl.core.events import CallAmended, CallFinished, ModelTold, PromptSent, ResponseFinished
from agentrepl.model.history import History
from agentrepl.model.providers.claude.messages_api import ClaudeHistoryRules, message_json


def messages(*events):
    history = History(ClaudeHistoryRules())
    for event in events:
        history.apply(event)
    return [message_json(message)["content"] for message in history.request().messages]


def calls(*ids):
    return tuple(ToolUseBlock.of(id_, "look", {}) for id_ in ids)


def test_a_log_that_stops_in_mid_call_still_answers_every_call_in_order():
    *_, last = messages(
        PromptSent("go"),
        ResponseFinished("r", calls("a", "b"), "tool_use"),
        CallFinished("b", Result.succeeded("done")),
        PromptSent("on"),
    )
    assert [(block.get("tool_use_id"), block.get("is_error")) for block in last] == [
        ("a", True),
        ("b", False),
        (None, None),
    ]


def test_the_first_result_is_kept_and_strays_are_left_out():
    *_, last = messages(
        PromptSent("go"),
        ResponseFinished("r", calls("a"), "tool_use"),
        CallFinished("a", Result.succeeded("first")),
        CallAmended("a", Result.succeeded("second")),
        CallFinished("a", Result.succeeded("third")),
        CallFinished("orphan", Result.succeeded("stray")),
        PromptSent("of a subagent", parent_id="a"),
        ModelTold(" "),
    )
    assert [block["content"] for block in last] == ["first"]


def test_unsigned_and_trailing_thinking_is_not_sent():
    unsigned = {"type": "thinking", "thinking": "hm", "signature": ""}
    signed, text = {**unsigned, "signature": "s"}, {"type": "text", "text": "so"}
    response = ResponseFinished("r", tuple(map(parse_block, (unsigned, signed, text, signed))))
    assert messages(PromptSent("go"), response)[1] == [signed, text]
