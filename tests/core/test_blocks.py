import ast
import json
import re
from pathlib import Path

import pytest

import agentrepl
from agentrepl.core import blocks
from agentrepl.core.blocks import StopReason, parse_block
from agentrepl.core.events import ResponseFinished
from agentrepl.store.codec import decode, encode

PACKAGE = Path(agentrepl.__file__).parent
MAY_KNOW_THE_WIRE = ("core/blocks.py", "model/providers/", "store/")
WIRE_WORD = re.compile(
    r"(server_)?tool_use|tool_use_id|\w*tool_result|redacted_thinking|input_schema|cache_control"
    r"|content_block\w*|message_(start|delta|stop)|\w+_delta|partial_json|citations|signature"
    r"|end_turn|pause_turn|stop_sequence|stop_reason|max_tokens|model_context_window_exceeded"
    r"|\w+_20\d{6}|allowed_callers"
)
# A hook's input and the Agent Client Protocol are formats of their own, with some of these words.
EXCEPTIONS = {
    ("agent/hooks/", "tool_use_id"),
    ("agent/acp/", "tool_use_id"),
    ("agent/acp/", "end_turn"),
    ("cli/acp/", "end_turn"),
    ("cli/acp/", "max_tokens"),
}


def wire_words(source):
    constants = (
        node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)
    )
    return {each for each in constants if isinstance(each, str) and WIRE_WORD.fullmatch(each)}


def test_no_wire_format_appears_outside_the_blocks_an_adapter_and_the_store():
    assert wire_words('if block["type"] == "tool_use": pass') == {"tool_use"}
    found = [
        (name, word)
        for path in PACKAGE.rglob("*.py")
        if not (name := path.relative_to(PACKAGE).as_posix()).startswith(MAY_KNOW_THE_WIRE)
        for word in wire_words(path.read_text())
        if not any(name.startswith(place) and word == allowed for place, allowed in EXCEPTIONS)
    ]
    assert found == []


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        ({"z": 1, "text": "a", "type": "text", "citations": None}, blocks.TextBlock),
        ({"type": "thinking", "thinking": "a", "z": [{}]}, blocks.ThinkingBlock),
        ({"type": "redacted_thinking", "data": "a"}, blocks.RedactedThinkingBlock),
        ({"type": "tool_use", "id": "a", "name": "b", "z": 1, "input": {}}, blocks.ToolUseBlock),
        (
            {"type": "server_tool_use", "id": "a", "name": "b", "input": {}},
            blocks.ServerToolUseBlock,
        ),
        ({"type": "new_tool_result", "tool_use_id": "a"}, blocks.ServerResultBlock),
        ({"type": "hologram", "z": None}, blocks.OpaqueBlock),
    ],
)
def test_a_block_is_stored_and_read_back_with_every_key_in_its_order(data, kind):
    line = json.dumps(encode(ResponseFinished("r", (parse_block(data),))))
    assert json.dumps(data) in line
    (block,) = decode(json.loads(line)).blocks
    assert (type(block), json.dumps(block.data)) == (kind, json.dumps(data))


@pytest.mark.parametrize("data", [[], {}, {"type": "text"}, {"type": "a", "tool_use_id": 1}])
def test_a_block_of_the_wrong_shape_is_refused(data):
    with pytest.raises(TypeError):
        parse_block(data)


@pytest.mark.parametrize(
    ("reason", "stored"), [(StopReason.OUTPUT_LIMIT, "max_tokens"), ("novel", "novel")]
)
def test_a_stop_reason_is_stored_as_its_word_even_if_unknown(reason, stored):
    record = encode(ResponseFinished("r", (), reason))
    assert (record["stop_reason"], decode(record).stop_reason) == (stored, reason)
