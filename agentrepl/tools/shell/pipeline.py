"""Works out whether a command failed, from the exit code of every stage of its last pipeline."""

import os
import re
import signal
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from agentrepl.core.calls import ExitAnswer
from agentrepl.core.frozen import frozen
from agentrepl.tools.shell.shell_report import ShellEnding

if TYPE_CHECKING:
    from tree_sitter import Node

_BROKEN_PIPE = 128 + signal.SIGPIPE
_XARGS_FAILED = 123  # stands for the 1 of the program that it ran
_MAX_NAME_CHARACTERS = 60
_ANSWERS = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "zgrep", "rg", "git grep"), ExitAnswer.NO_MATCHES),
    **dict.fromkeys(("diff", "cmp"), ExitAnswer.DIFFERENT),
    **dict.fromkeys(("test", "[", "[["), ExitAnswer.FALSE),
}
_WRAPPERS = frozenset({"command", "env", "nice", "stdbuf", "time", "timeout", "xargs"})
_NO_PROGRAM = re.compile(r"\w+=.*|-.*|[\d.]+[smhd]?|\{\}")
_SIMPLE = ("command", "test_command")
_CONDITIONAL = ("if_statement", "elif_clause", "while_statement")


@frozen
class CommandStatus:
    """Says how a command ended. `stage` counts from 1, and is 0 unless one of several failed."""

    has_failed: bool
    answer: ExitAnswer | None = None
    stage: int = 0
    program: str = ""
    code: int | None = None


@frozen
class _Pipeline:
    stages: tuple[str, ...]  # the text of each, or nothing for a loop or a group
    is_handled: bool  # the script acts on its status
    is_at_end: bool


def command_status(command: str, exit_code: int, ending: ShellEnding) -> CommandStatus:
    """Judge a command that has exited. It may parse the command, so call it in a thread.

    Where the last pipeline cannot be told, the shell's exit code decides.
    """
    plain = CommandStatus(has_failed=exit_code != 0)
    codes, pipeline = ending.stage_codes, _last_pipeline(command, ending)
    if pipeline is None or (exit_code and exit_code not in codes):
        return plain
    if exit_code and ending.stops_at_errors and not pipeline.is_at_end:
        return plain  # the rest of the script never ran
    if pipeline.is_handled and not exit_code:
        return plain
    answer = None
    for number, (text, code) in enumerate(zip(pipeline.stages, codes, strict=True), 1):
        is_last, program = number == len(codes), _program(text)
        is_one = code == 1 or (code == _XARGS_FAILED and "xargs" in text.split()[:1])
        if is_one and program in _ANSWERS:
            answer = _ANSWERS[program] if code == 1 and (is_last or not answer) else answer
        elif code and (is_last or code != _BROKEN_PIPE):
            name = program or f"stage {number}"
            return CommandStatus(True, None, number, name, code) if len(codes) > 1 else plain
    return CommandStatus(False, answer)


def answer_of_exit_one(command: str, *, has_output: bool) -> ExitAnswer | None:
    """Say what exit code 1 means, where no more is known of a run. Call it in a thread."""
    *before, last = [each.stages for each in _pipelines(command)] or [()]
    is_reached = not before or (not has_output and all(_program(e[0]) == "cd" for e in before if e))
    return _ANSWERS.get(_program(last[-1])) if last and is_reached else None


def _program(stage: str) -> str:
    """Name the program of a stage, seeing through variables and wrappers such as `timeout`."""
    words = (os.path.basename(word) for word in stage.split() if not _NO_PROGRAM.fullmatch(word))
    names = [word for word in words if word not in _WRAPPERS][:2]
    return " ".join(names[: 2 if names[:1] == ["git"] else 1])[:_MAX_NAME_CHARACTERS]


def _last_pipeline(command: str, ending: ShellEnding) -> _Pipeline | None:
    """Find the pipeline whose simple commands are the last that bash ran."""
    ran = [_squeezed(text) for text in ending.last_commands[:-1]]  # the last is the EXIT trap's

    def pairs(pipeline: _Pipeline) -> Iterator[tuple[str, str]]:
        simple = [text for text in pipeline.stages if text]
        return zip(reversed(simple), reversed(ran), strict=False)

    found = [
        pipeline
        for pipeline in _pipelines(command)
        if len(pipeline.stages) == len(ending.stage_codes) and any(pipeline.stages)
        if all(ours.split()[:1] == theirs.split()[:1] for ours, theirs in pairs(pipeline))
    ]
    # bash rewrites some quotes and substitutions, so a whole match is only preferred.
    exact = [each for each in found if all(theirs.startswith(ours) for ours, theirs in pairs(each))]
    return (exact or found)[-1] if found and ran else None


def _pipelines(command: str) -> list[_Pipeline]:
    """List the pipelines that the shell itself may run, in order. A lone command counts as one."""
    import tree_sitter
    import tree_sitter_bash

    source = os.fsencode(command)
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    root = parser.parse(source).root_node
    found: list[tuple[list[str], bool]] = []
    waiting = [(root, False, False)]
    while waiting:
        node, is_handled, is_piped = waiting.pop()
        if node.type in _SIMPLE or is_piped:
            stages = _stages(node)
            if is_piped and found:
                found[-1] = found[-1][0] + stages, found[-1][1] or is_handled
            else:
                found.append((stages, is_handled))
        elif node.type not in ("function_definition", "command_substitution"):
            waiting += reversed(list(_parts(node, is_handled)))
            if node.type == "subshell":
                found.append(([""], is_handled))
    return [
        _Pipeline(tuple(stages), is_handled, at == len(found))
        for at, (stages, is_handled) in enumerate(found, 1)
    ]


def _parts(node: "Node", is_handled: bool) -> Iterator[tuple["Node", bool, bool]]:
    """Yield each child, whether its status is acted on, and whether a pipe leads into it.

    The grammar hangs a pipe after a redirect on the whole list before it, so stages are joined to
    whatever came last, and not by the tree.
    """
    children: Sequence[Node] = () if node.type == "subshell" else node.children
    kinds = [child.type for child in children]
    body_at = next((at for at, kind in enumerate(kinds) if kind in ("then", "do_group")), 0)
    for at, child in enumerate(children):
        is_tested = node.type == "negated_command" or (node.type in _CONDITIONAL and at < body_at)
        is_piped = at > 0 and kinds[at - 1] in ("|", "|&")
        if child.is_named and child.type != "comment":
            yield child, is_handled or is_tested or "||" in kinds[at:], is_piped


def _stages(node: "Node") -> list[str]:
    if node.type == "pipeline":
        return [text for child in node.named_children for text in _stages(child)]
    if node.type == "redirected_statement" and node.named_children:
        return _stages(node.named_children[0])
    return [_squeezed(os.fsdecode(node.text or b"")) if node.type in _SIMPLE else ""]


def _squeezed(text: str) -> str:
    return " ".join(text.replace("\\\n", "").split())
