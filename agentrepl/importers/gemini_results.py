"""The result that Gemini CLI keeps inside each of its calls."""

import re
from collections.abc import Callable

from agentrepl.calls import Call, ChangeKind, Facts, FileChange, Json, Result
from agentrepl.importers import diffs, fields, outputs
from agentrepl.words import line_count

_SHELL_HEAD = re.compile(r"(?:Command: (?s:.*?)\nDirectory: .*\n)?(?:Output|Stdout): ")
_SHELL_FOOT = re.compile(
    r"(Stderr|Error|Exit Code|Signal|Background PIDs|Process Group PGID): (.*)"
)
_EXCERPT = re.compile(r"Showing lines (\d{1,12})-\d+ of (\d{1,12}) total lines")
_CONTENT = "--- FILE CONTENT (truncated) ---\n"


def result(record: Json, call: Call) -> Result:
    parts = fields.parts(record.get("result"))
    responses = [fields.mapping(part, "functionResponse", "response") for part in parts]
    text = "\n".join(filter(None, (fields.text(each, "output") for each in responses)))
    error = "\n".join(filter(None, (fields.text(each, "error") for each in responses)))
    display = fields.text(record, "resultDisplay")
    if record.get("status") == "cancelled":
        is_refusal = re.search("did not allow|denied", error or text)
        return outputs.cancelled(error or text, "refused" if is_refusal else "interrupted")
    if error or record.get("status") == "error":
        return Result.failed(error or text or display)
    if kind := next(filter(None, (fields.text(x, "inlineData", "mimeType") for x in parts)), ""):
        return Result.succeeded(text, Facts(media_type=kind), output="")
    text = text or fields.prose(parts) or display
    reader = _READERS.get(call.name)
    return reader(call, text, record) if reader else Result.succeeded(text)


def _shell(call: Call, text: str, record: Json) -> Result:
    if text.startswith("Command was cancelled by user"):
        return outputs.cancelled(text, "interrupted", text.partition("\n")[2] or None)
    if not (head := _SHELL_HEAD.match(text)):
        return Result.succeeded(text)
    lines, footer = text[head.end() :].split("\n"), dict[str, str]()
    while len(lines) > 1 and (found := _SHELL_FOOT.fullmatch(lines[-1])) and found[1] not in footer:
        footer[found[1]] = found[2]
        lines.pop()
    lines += [footer.get("Stderr", ""), footer.get("Error", "")]
    printed = [line for line in lines if line not in ("(empty)", "(none)")]
    # Newer versions name the code only when it is not 0.
    code = footer.get("Exit Code", "" if "Signal" in footer else "0")
    exit_code = int(code) if re.fullmatch(r"-?\d{1,9}", code) else None
    return outputs.command(text, "\n".join(printed).rstrip("\n"), exit_code)


def _read(call: Call, text: str, record: Json) -> Result:
    if (excerpt := _EXCERPT.search(text, 0, 500)) and _CONTENT in text:
        return outputs.file_text(
            text, text.partition(_CONTENT)[2], int(excerpt[1]), int(excerpt[2])
        )
    return outputs.file_text(text, text, 1, line_count(text))


def _edit(call: Call, text: str, record: Json) -> Result:
    path = fields.text(call.arguments, "file_path")
    if text.startswith(("Successfully created", "Created new file")):
        content = fields.text(call.arguments, "content") or fields.text(
            call.arguments, "new_string"
        )
        return outputs.changed(text, diffs.whole_file(path, content, ChangeKind.CREATED))
    hunks = diffs.unified(fields.text(record, "resultDisplay", "fileDiff"))
    return outputs.changed(text, FileChange(path, hunks))


def _names(call: Call, text: str, record: Json) -> Result:
    listing = text.partition("\n")[2].partition("\n\n")[0]
    return outputs.names(text, re.sub(r"^\[DIR\] (.*)", r"\1/", listing, flags=re.MULTILINE))


def _grep(call: Call, text: str, record: Json) -> Result:
    path, hits = "", []
    for line in text.split("\n"):
        if line.startswith("File: "):
            path = line.removeprefix("File: ")
        elif found := re.fullmatch(r"L(\d{1,12}): ?(.*)", line):
            hits.append(outputs.hit(call, path, int(found[1]), found[2]))
    is_understood = hits or text.startswith("No matches")
    return outputs.found_hits(text, hits) if is_understood else Result.succeeded(text)


def _search(call: Call, text: str, record: Json) -> Result:
    count = len(re.findall(r"^\[\d+\] ", text.rpartition("\nSources:\n")[2], re.MULTILINE))
    # The row would show a list of sources in place of the answer, which ends in that list.
    return Result.succeeded(text, Facts(count=count or None))


_READERS: dict[str, Callable[[Call, str, Json], Result]] = {
    "run_shell_command": _shell,
    "read_file": _read,
    "write_file": _edit,
    "replace": _edit,
    "list_directory": _names,
    "glob": _names,
    "grep_search": _grep,
    "search_file_content": _grep,
    "google_web_search": _search,
}
