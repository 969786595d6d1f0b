"""This module imports messages as the Anthropic API takes and gives them.

Claude Code's log holds the same messages, so the results of its tools are read here too.
"""

import re
from collections.abc import Callable
from functools import partial

from attrs import evolve

from agentrepl.core.blocks import TextBlock, ThinkingBlock
from agentrepl.core.calls import Call, ChangeKind, Facts, FileChange, Result, Status
from agentrepl.core.events import Usage
from agentrepl.core.json_data import Json
from agentrepl.store.importers import fields, results
from agentrepl.store.importers.recorder import ImportedBlock, LogFormat, Recorder
from agentrepl.store.importers.results import sources

_REMINDER, _REMINDER_END = "<system-reminder>", "</system-reminder>"
_EXIT = re.compile(r"(?:Error: )?Exit code:? (-?\d{1,9})\n?")
_JOB = re.compile(r"Command running in background with ID: ([\w-]+)")
_REFUSALS = ("The user doesn't want to", "User rejected", "The user rejected")
_SAID = re.compile(r"(?:the user said|reason for the rejection):\s*(.+)")
_DENIED = re.compile(r"Permission (to use|for this) |Claude requested permissions |\S+ hook error")
_TRAILER = re.compile(r"^agentId: [\w-]+ \(", re.MULTILINE)

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_UNSHOWN = ("redacted_thinking", "fallback", "container_upload")


def result(block: Json, extra: Json, call: Call) -> Result:
    """Return the result in a `tool_result` block. `extra` is what Claude Code logs beside it."""
    text = fields.prose(block.get("content"))
    shown = without_reminders(text)
    if block.get("is_error") is True:
        return _failure(call, text, shown)
    if media := _media(block, extra):
        return Result.succeeded(text, media, output="" if call.name == "Read" else shown)
    if reader := _READERS.get(call.name):
        return reader(call, shown, extra)
    return Result.succeeded(text, output=None if shown == text else shown)


def without_reminders(text: str) -> str:
    """Remove the system reminders at either end of a text.

    Only those are the agent's: a file may well hold the same tag.
    """
    start, end = 0, len(text)
    while (close := text.rfind(_REMINDER_END, 0, end)) >= 0:
        opening = text.rfind(_REMINDER, 0, close)
        is_last = not text[close + len(_REMINDER_END) : end].strip()
        if opening < 0 or not is_last or text[opening - 1 : opening] not in ("", "\n"):
            break
        end = opening
    if text.startswith(_REMINDER) and (close := text.find(_REMINDER_END, 0, end)) >= 0:
        start = close + len(_REMINDER_END)
    return text if (start, end) == (0, len(text)) else text[start:end].strip("\n")


def tagged(text: str, tag: str) -> str:
    """Return the text inside the first element with this tag, or nothing."""
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]


def _failure(call: Call, text: str, shown: str) -> Result:
    shown = tagged(shown, "tool_use_error") or shown
    if shown.startswith(_REFUSALS):
        said = _SAID.search(shown)
        return results.cancelled(
            text, fields.first_line(f"refused: {said[1]}" if said else "refused")
        )
    code = _EXIT.match(shown)
    printed = shown[code.end() :] if code else shown
    if printed.startswith("[Request interrupted by user"):
        return results.cancelled(text, "interrupted", printed.partition("\n")[2] or None)
    if code:
        return evolve(results.command(text, printed, int(code[1])), status=Status.FAILED)
    status = Status.BLOCKED if _DENIED.match(shown) else Status.FAILED
    return Result(status, shown)


def _media(block: Json, extra: Json) -> Facts | None:
    sources = (fields.mapping(part, "source") for part in fields.parts(block.get("content")))
    source = next((each for each in sources if fields.text(each, "media_type")), {})
    kind = "application/pdf" if extra.get("type") == "pdf" else source.get("media_type")
    if not kind:
        return None
    file = fields.mapping(extra, "file")
    width, height = (fields.count(file, "dimensions", f"original{x}") for x in ("Width", "Height"))
    size = (
        fields.count(file, "originalSize") or len(fields.text(source, "data").rstrip("=")) * 3 // 4
    )
    pixels = (width, height) if width and height else None
    return Facts(media_type=kind, size_bytes=size or None, pixels=pixels)


def _read(call: Call, text: str, extra: Json) -> Result:
    return results.numbered_file(text, text, fields.count(extra, "file", "totalLines") or None)


def _edit(call: Call, text: str, extra: Json) -> Result:
    path = fields.text(extra, "filePath") or fields.text(call.arguments, "file_path")
    if extra.get("type") == "create" or text.startswith("File created successfully"):
        content = fields.text(extra, "content") or fields.text(call.arguments, "content")
        return results.changed(text, results.whole_file(path, content, ChangeKind.CREATED))
    hunks = results.jsdiff_hunks(fields.items(extra, "structuredPatch"))
    return results.changed(text, FileChange(path, hunks))


def _bash(call: Call, text: str, extra: Json) -> Result:
    started = _JOB.match(text)
    if job := fields.text(extra, "backgroundTaskId") or (started[1] if started else ""):
        return Result.succeeded(text, Facts(job_id=job), output="")
    if extra.get("interrupted") is True:
        return results.cancelled(text, "interrupted", text)
    is_silent = text in ("(Bash completed with no output)", "(No content)")
    # A command such as grep may exit with 1 and not count as an error.
    code = None if extra.get("returnCodeInterpretation") else 0
    return results.command(text, "" if is_silent else text, code)


def _job_output(call: Call, text: str, extra: Json) -> Result:
    if not (status := tagged(text, "status")):
        return Result.succeeded(text)
    output = "\n".join(filter(None, (tagged(text, x).strip("\n") for x in ("stdout", "stderr"))))
    code = re.fullmatch(r"-?\d{1,9}", tagged(text, "exit_code"))
    facts = Facts(exit_code=int(code[0]) if code else None, job_running=status == "running")
    return Result.succeeded(text, facts, output=output)


def _kill(call: Call, text: str, extra: Json) -> Result:
    return Result.succeeded(text, output=fields.text(extra, "message") or None)


def _grep(call: Call, text: str, extra: Json) -> Result:
    heading, _, rest = text.partition("\n")
    if re.match(r"Found \d+ files?\b", heading):
        return results.files_that_match(text, rest)
    if total := re.search(
        r"^Found (\d{1,12}) total \w+ across (\d{1,12}) file", text, re.MULTILINE
    ):
        facts = Facts(count=int(total[1]), file_count=int(total[2]))
        return Result.succeeded(text, facts, output=text[: total.start()].strip())
    return results.matches(call, text, text)


def _tree(call: Call, text: str, extra: Json) -> Result:
    tree = text.partition("\nNOTE: do any of the files")[0].rstrip()
    entries = len(re.findall(r"^ +- ", tree, re.MULTILINE))
    return Result.succeeded(tree, Facts(count=entries))


def _fetch(call: Call, text: str, extra: Json) -> Result:
    facts = Facts(
        http_status=fields.number(extra, "code"), size_bytes=fields.number(extra, "bytes")
    )
    return Result.succeeded(text, facts, output=text)


def _search(call: Call, text: str, extra: Json) -> Result:
    lists = re.findall(r"^Links: (\[.*\])$", text, re.MULTILINE)
    links = [link for listed in lists for link in fields.items(fields.decoded(listed))]
    return Result.succeeded(text, Facts(sources=sources(links)), output=text)


def _task(call: Call, text: str, extra: Json) -> Result:
    trailer = _TRAILER.search(text)
    return Result.succeeded(text, output=text[: trailer.start()].rstrip() if trailer else text)


_READERS: dict[str, Callable[[Call, str, Json], Result]] = {
    "Read": _read,
    "Write": _edit,
    "Edit": _edit,
    "MultiEdit": _edit,
    "Bash": _bash,
    "BashOutput": _job_output,
    "KillShell": _kill,
    "Grep": _grep,
    "Glob": lambda call, text, extra: results.path_listing(text, text),
    "LS": _tree,
    "WebFetch": _fetch,
    "WebSearch": _search,
    "Task": _task,
    "Agent": _task,
}


def _recognises(record: Json) -> bool:
    is_message = fields.text(record, "role") in ("user", "assistant")
    return is_message and isinstance(record.get("content"), str | list)


def _take(recorder: Recorder, record: Json) -> None:
    recorder.start("")
    match record.get("role"):
        case "assistant":
            respond(recorder, record)
            if record.get("tool_calls"):  # another API's
                recorder.skip()
        case "user":
            _user(recorder, fields.parts(record.get("content")))
        case "system":
            pass
        case _ if not {"model", "system", "tools", "max_tokens"} & record.keys():
            recorder.skip()


def _user(recorder: Recorder, parts: list[Json]) -> None:
    words = []
    for part in parts:
        if part.get("type") == "tool_result":
            ending = partial(result, part, {})
            recorder.end_call(fields.text(part, "tool_use_id"), ending)
        else:
            words.append(part)
    recorder.prompt(fields.prose(words), is_queued=len(words) < len(parts))


def respond(recorder: Recorder, message: Json) -> None:
    """Record an assistant's message: its blocks, its usage and the results of server tools."""
    response_id = fields.text(message, "id") or recorder.new_id("response")
    model = fields.text(message, "model")
    blocks: list[ImportedBlock] = []
    server_results = []
    for part in fields.parts(message.get("content")):
        kind = fields.text(part, "type")
        if kind == "text":
            blocks.append(TextBlock.of(fields.text(part, "text")))
        elif kind == "thinking":
            blocks.append(ThinkingBlock.of(fields.text(part, "thinking")))
        elif kind in _CALLS:
            call_id, name = fields.text(part, "id"), fields.text(part, "name")
            blocks.append(recorder.call_block(call_id, name, part.get("input")))
        elif kind.endswith("_tool_result"):
            server_results.append(part)
        elif kind not in _UNSHOWN:
            recorder.skip()
    recorder.respond(response_id, blocks, model)
    recorder.record_usage(response_id, _usage(fields.mapping(message, "usage")), model)
    for part in server_results:
        recorder.end_call(fields.text(part, "tool_use_id"), partial(_server_result, part))


def _server_result(block: Json, call: Call) -> Result:
    content = block.get("content")
    if error := fields.text(content, "error_code"):
        return Result.failed(error, error.replace("_", " "))
    if block.get("type") == "web_search_tool_result":
        found = sources(fields.items(content))
        return Result.succeeded("", Facts(sources=found, count=len(found)))
    if (code := fields.number(content, "return_code")) is not None:
        printed = fields.text(content, "stdout") + fields.text(content, "stderr")
        return results.command(printed, printed, code)
    if fields.text(content, "content", "source", "type") == "text":
        return Result.succeeded(fields.text(content, "content", "source", "data"))
    return result(block, {}, call)


def _usage(usage: Json) -> Usage:
    for_an_hour = fields.count(usage, "cache_creation", "ephemeral_1h_input_tokens")
    return Usage(
        input_tokens=fields.count(usage, "input_tokens"),
        output_tokens=fields.count(usage, "output_tokens"),
        cache_read_tokens=fields.count(usage, "cache_read_input_tokens"),
        cache_write_5m_tokens=max(
            0, fields.count(usage, "cache_creation_input_tokens") - for_an_hour
        ),
        cache_write_1h_tokens=for_an_hour,
        web_searches=fields.count(usage, "server_tool_use", "web_search_requests"),
    )


FORMAT = LogFormat("Anthropic messages", _recognises, lambda recorder: partial(_take, recorder))
