"""Events for a transcript, without an agent."""

from itertools import count

from agentrepl.core.blocks import TextBlock, ThinkingBlock, ToolUseBlock
from agentrepl.core.calls import Call, Facts, FileChange, Hunk, Result, Status
from agentrepl.core.events import CallFinished, CallStarted, ResponseFinished

_numbers = count(1)


def said(text, **stamps):
    return ResponseFinished(f"msg_{next(_numbers)}", (TextBlock.of(text),), **stamps)


def thought(text, **stamps):
    block = ThinkingBlock.of(text).with_signature("s")
    return ResponseFinished(f"msg_{next(_numbers)}", (block,), **stamps)


def response(*calls, **stamps):
    """One response with these calls, then what brings each to its status."""
    blocks = tuple(ToolUseBlock.of(call.id, call.name, call.arguments) for call in calls)
    events = [ResponseFinished(f"msg_{next(_numbers)}", blocks, **stamps)]
    for call in calls:
        if call.result or call.status is Status.RUNNING:
            events.append(CallStarted(call.id, time=call.started_at or 0.0, **stamps))
        if call.result:
            events.append(
                CallFinished(call.id, call.result, time=call.finished_at or 0.0, **stamps)
            )
    return events


def one_by_one(calls, **stamps):
    return [event for call in calls for event in response(call, **stamps)]


def finished(name, arguments, result):
    return Call(f"call_{next(_numbers)}", name, arguments, result.status, result)


def read(path, text="x = 1\n"):
    lines = len(text.splitlines())
    facts = Facts(first_line=1, last_line=lines, total_lines=lines)
    return finished("read", {"file_path": path}, Result.succeeded(text, facts, output=text))


def ran(command, output="", exit_code=0):
    status = Status.FAILED if exit_code else Status.SUCCEEDED
    facts = Facts(exit_code=exit_code, total_lines=len(output.splitlines()))
    return finished("bash", {"command": command}, Result(status, output, facts, output=output))


def edited(path, old, new, line=7):
    hunk = Hunk(line - 1, line - 1, (" def main():", f"-{old}", f"+{new}"))
    facts = Facts(changes=(FileChange(path, (hunk,)),))
    arguments = {"file_path": path, "old_string": old, "new_string": new}
    return finished("edit", arguments, Result.succeeded("Edited.", facts))


def numbered(word, total):
    return "".join(f"{word} {number}\n" for number in range(1, total + 1))
