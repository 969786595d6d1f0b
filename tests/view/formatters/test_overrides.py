import pytest
from attrs import evolve

from agentrepl.core.config.schema import SettingError
from agentrepl.core.config.settings import ToolSettings as Tool
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.text.fragments import plain
from tests.support.sample_calls import ended

RUN = ended("bash", {"command": "make"}, "built", exit_code=0)
OTHER = ended("mcp__ci__run", {"token": "hunter2", "job": "lint"}, "queued")


def test_key_by_key_a_name_wins_over_its_alias_and_a_longer_glob_over_a_shorter():
    tools = {
        "Bash": Tool(open="side"),
        "bash": Tool(open="pane", fold="full"),
        "ba*": Tool(fold="preview", preview_lines=9),
        "*": Tool(fold="line", preview_lines=1),
    }
    registry = Registry(tools=tools)
    names = ("Bash", "exec_command", "bash_kill", "other")
    assert [registry.opening(name) for name in names] == ["side", "pane", "inline", "inline"]
    assert [registry.fold(name) for name in names] == ["full", "full", "preview", "line"]
    assert [registry.view(call).preview_lines for call in (RUN, OTHER)] == [9, 1]


def test_verbosity_moves_the_defaults_and_yields_to_a_tools_own_table():
    names, tools = ("read", "bash", "edit"), {"edit": Tool(fold="full")}
    compact, verbose = Registry((), tools, "compact"), Registry((), tools, "verbose")
    assert [compact.fold(name) for name in names] == ["line", "line", "full"]
    assert [verbose.fold(name) for name in names] == ["preview", "preview", "full"]
    assert verbose.view(RUN).preview_lines == 20


def test_a_tool_without_a_formatter_gets_its_title_icon_and_arguments():
    tool = Tool(title="CI", icon="◆", key_argument="job", hide_arguments=("token",))
    view = Registry(tools={"mcp__ci__*": tool}).view(OTHER)
    assert (plain(view.title), plain(view.argument), view.subject) == ("◆ CI", "lint", "lint")
    assert "hunter2" not in repr(view)


def test_a_title_or_icon_takes_the_place_of_the_dollar():
    assert Registry(tools={"bash": Tool(title="Shell")}).view(RUN).sigil == ""
    assert Registry(tools={"bash": Tool(icon="»")}).view(RUN).sigil == "»"


def test_hiding_an_argument_that_the_formatter_needs_is_no_fault():
    view = Registry(tools={"bash": Tool(hide_arguments=("command",))}).view(RUN)
    assert "make" not in repr(view)
    assert plain(view.summary) == ""


def test_like_borrows_a_formatter_and_its_fold():
    registry = Registry(tools={"ssh": Tool(like="Bash"), "cat": Tool(like="read")})
    assert registry.view(evolve(RUN, name="ssh")) == registry.view(RUN)
    assert (registry.fold("cat"), registry.check_settings()) == ("line", [])


def test_misspelt_names_are_pointed_out():
    with pytest.raises(SettingError, match=r"tools\.ssh\.like: .* Did you mean bash"):
        Registry(tools={"ssh": Tool(like="bsh")}).check_settings()
    notices = Registry(tools=dict.fromkeys(["bsah", "bas*", "deploy"], Tool())).check_settings()
    assert notices == ["[tools.bsah] names no built-in tool. Did you mean bash?"]
