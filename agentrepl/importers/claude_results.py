"""A `tool_result` block as a result. Claude Code logs more beside it, though not for subagents."""

import re
from collections.abc import Callable

from attrs import evolve

from agentrepl.calls import Call, ChangeKind, Facts, FileChange, Json, Result, Source, Status
from agentrepl.importers import diffs, fields, outputs

_REMINDER, _REMINDER_END = "<system-reminder>", "</system-reminder>"
_EXIT = re.compile(r"(?:Error: )?Exit code:? (-?\d{1,9})\n?")
_JOB = re.compile(r"Command running in background with ID: ([\w-]+)")
_REFUSALS = ("The user doesn't want to", "User rejected", "The user rejected")
_SAID = re.compile(r"(?:the user said|reason for the rejection):\s*(.+)")
_DENIED = re.compile(r"Permission (to use|for this) |Claude requested permissions |\S+ hook error")
_TRAILER = re.compile(r"^agentId: [\w-]+ \(", re.MULTILINE)


def result(block: Json, extra: Json, call: Call) -> Result:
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
    """Only those at either end are the agent's: a file may well hold the same tag."""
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
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]


def _failure(call: Call, text: str, shown: str) -> Result:
    shown = tagged(shown, "tool_use_error") or shown
    if shown.startswith(_REFUSALS):
        said = _SAID.search(shown)
        return outputs.cancelled(
            text, fields.first_line(f"refused: {said[1]}" if said else "refused")
        )
    code = _EXIT.match(shown)
    printed = shown[code.end() :] if code else shown
    if printed.startswith("[Request interrupted by user"):
        return outputs.cancelled(text, "interrupted", printed.partition("\n")[2] or None)
    if code:
        return evolve(outputs.command(text, printed, int(code[1])), status=Status.FAILED)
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
    return outputs.numbered_file(text, text, fields.count(extra, "file", "totalLines") or None)


def _edit(call: Call, text: str, extra: Json) -> Result:
    path = fields.text(extra, "filePath") or fields.text(call.arguments, "file_path")
    if extra.get("type") == "create" or text.startswith("File created successfully"):
        content = fields.text(extra, "content") or fields.text(call.arguments, "content")
        return outputs.changed(text, diffs.whole_file(path, content, ChangeKind.CREATED))
    hunks = diffs.structured(fields.items(extra, "structuredPatch"))
    return outputs.changed(text, FileChange(path, hunks))


def _bash(call: Call, text: str, extra: Json) -> Result:
    started = _JOB.match(text)
    if job := fields.text(extra, "backgroundTaskId") or (started[1] if started else ""):
        return Result.succeeded(text, Facts(job_id=job), output="")
    if extra.get("interrupted") is True:
        return outputs.cancelled(text, "interrupted", text)
    is_silent = text in ("(Bash completed with no output)", "(No content)")
    # A command such as grep may exit with 1 and not count as an error.
    code = None if extra.get("returnCodeInterpretation") else 0
    return outputs.command(text, "" if is_silent else text, code)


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
        return outputs.files_that_match(text, rest)
    if total := re.search(
        r"^Found (\d{1,12}) total \w+ across (\d{1,12}) file", text, re.MULTILINE
    ):
        facts = Facts(count=int(total[1]), file_count=int(total[2]))
        return Result.succeeded(text, facts, output=text[: total.start()].strip())
    return outputs.matches(call, text, text)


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


def sources(links: list[Json]) -> tuple[Source, ...]:
    found = (Source(fields.text(link, "url"), fields.text(link, "title")) for link in links)
    return tuple(source for source in found if source.url)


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
    "Glob": lambda call, text, extra: outputs.names(text, text),
    "LS": _tree,
    "WebFetch": _fetch,
    "WebSearch": _search,
    "Task": _task,
    "Agent": _task,
}
