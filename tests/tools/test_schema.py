import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core.calls import Status, ToolError
from agentrepl.core.effects import Effects
from agentrepl.tools.files.edit import PreviewsEdit
from tests.support.context import SPECS

EDIT = {"file_path": "a", "old_string": "x", "new_string": "y"}


def test_the_tools_are_offered_in_a_form_that_the_api_takes():
    assert " ".join(SPECS) == (
        "read write edit multi_edit bash bash_output bash_input bash_kill grep glob list_dir "
        "todo_write web_fetch task ask_user"
    )
    for spec in SPECS.values():
        assert spec.description
        assert json.loads(json.dumps(spec.schema))["type"] == "object"
        assert all(re.fullmatch(r"[\w.-]{1,64}", key) for key in spec.schema["properties"])
    assert SPECS["edit"].schema["required"] == ["file_path", "old_string", "new_string"]


def test_the_plain_meaning_is_taken():
    assert SPECS["edit"].parse({**EDIT, "replace_all": "false"}).replace_all is False
    assert SPECS["edit"].parse({**EDIT, "replace_all": "True"}).replace_all is True
    read = SPECS["read"].parse({"file_path": "a", "offset": "3", "limit": None})
    assert (read.offset, read.limit) == (3, 2000)
    assert SPECS["bash"].parse({"command": "ls", "timeout": 500.0}).timeout_seconds == 0.5
    edits = json.dumps([{"old_string": "x", "new_string": ""}])
    assert SPECS["multi_edit"].parse({"file_path": "a", "edits": edits}).edits[0].old_string == "x"


@pytest.mark.parametrize(
    ("name", "arguments", "fault"),
    [
        ("read", {}, "missing argument `file_path`"),
        ("read", {"path": "a"}, "unknown argument `path`. The arguments are: file_path, offset"),
        ("read", {"file_path": ""}, "`file_path` must not be empty"),
        ("read", {"file_path": "a\0"}, "NUL"),
        ("read", {"file_path": "a", "limit": 0}, "`limit` must be at least 1"),
        ("read", {"file_path": "a", "offset": True}, "`offset` must be a whole number, not true"),
        ("bash", {"command": "a\0"}, "NUL"),
        ("bash", {"command": ["ls"]}, "`command` must be a string"),
        ("write", {"file_path": "a", "content": "\ud83d"}, r'half of a character ("\ud83d")'),
        ("write", {"file_path": "a", "content": None}, "missing argument `content`"),
        ("edit", {**EDIT, "replace_all": "nope"}, "must be true or false"),
        ("multi_edit", {"file_path": "a", "edits": "oops"}, "`edits` must be an array"),
        ("multi_edit", {"file_path": "a", "edits": [{"old_string": ""}]}, "`edits[0].new_string`"),
        ("todo_write", {"todos": [{"content": "a", "status": "x"}]}, "one of pending, in_progress"),
    ],
)
async def test_a_wrong_argument_is_named(tools, name, arguments, fault):
    result = await tools.call(name, **arguments)
    assert result.status is Status.FAILED
    assert fault in result.text
    assert result.error


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a1~/\0\ud83d[{", max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("a\ud83d"), inner),
    max_leaves=3,
)


@given(st.sampled_from(list(SPECS.values())), st.data())
def test_any_arguments_give_a_call_or_an_error_in_valid_text(tools, spec, data):
    values = dict.fromkeys(spec.schema["required"], VALUES)
    optional = {key: VALUES for key in list(spec.schema["properties"])[:3] if key not in values}
    try:
        tool = spec.parse(data.draw(st.fixed_dictionaries(values, optional=optional)))
    except ToolError as error:
        assert error.result.text.encode()
    else:
        assert isinstance(tool.effects(tools.workspace), Effects)


def test_effects_name_the_real_place(tools):
    def effects(name, **arguments):
        return SPECS[name].parse(arguments).effects(tools.workspace)

    outside = tools.root.parent
    (tools.root / "out").symlink_to(outside)
    assert effects("write", file_path="out/x", content="") == Effects(writes=(outside / "x",))
    assert effects("grep", pattern="a", path="out") == Effects(reads=(outside,))
    for pattern in ("../*.py", f"{outside}/**", "out/*"):
        assert effects("glob", pattern=pattern) == Effects(reads=(outside,))
    assert effects("bash", command="ls") == Effects(
        runs="ls", time_limit_seconds=120, moves_at_limit=True
    )
    assert effects("bash_output", id="a") == effects("bash_kill", id="a") == Effects()
    assert effects("todo_write", todos=[]) == Effects()
    assert isinstance(SPECS["edit"].parse(EDIT), PreviewsEdit)


async def test_a_todo_list_is_acknowledged(tools):
    todos = [
        {"content": "Fix", "status": "completed"},
        {"content": "Test", "status": "in_progress", "activeForm": "Testing"},
    ]
    assert "1 of 2 completed" in (await tools.call("todo_write", todos=todos)).text
