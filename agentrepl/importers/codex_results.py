"""What Codex's tools give back. There is no flag for an error: it is all in the text."""

import re
from typing import Any

from attrs import evolve

from agentrepl.calls import Call, ChangeKind, Facts, FileChange, Json, Result, Status
from agentrepl.importers import diffs, fields, outputs
from agentrepl.records import frozen

_HEADER = re.compile(
    r"(?:(?:Chunk ID|Wall time|Exit code|Process|Original|Total|Script).*\n)+Output:\n?"
)
_EXIT = re.compile(r"(?:Process exited with code|Exit code:) (-?\d{1,9})")
_JOB = re.compile(r"Process running with session ID (\w+)")
_ABORTED = re.compile(r"(Wall time: .*\n)?aborted( by user.*)?\s*\Z")
_REFUSED = re.compile(r".{0,300}\brejected by user\b.{0,20}\s*\Z")
_FAILED = re.compile(
    r"\w+ (verification )?failed\b|(failed to|unable to|unsupported call|execution error)\b"
    r"|(err|error|tool call error):|failed in sandbox|(patch|exec command) rejected|Script failed"
)


@frozen
class Output:
    text: str
    body: str  # without the header
    exit_code: int | None = None
    job_id: str | None = None  # of a command that is still running
    is_error: bool = False

    @property
    def stop(self) -> Result | None:
        if self.exit_code is None and _ABORTED.match(self.text):
            return outputs.cancelled(self.text, "interrupted")
        if self.exit_code is None and self.job_id is None and _REFUSED.match(self.text):
            return outputs.cancelled(self.text, "refused")
        return None


def parse(output: Any) -> Output:
    is_error = fields.at(output, "success") is False
    text = fields.prose(fields.at(output, "content") or output)
    if header := _HEADER.match(text):
        code, job = _EXIT.search(header[0]), _JOB.search(header[0])
        is_error |= text.startswith("Script failed")
        body = text[header.end() :]
        return Output(text, body, int(code[1]) if code else None, job[1] if job else None, is_error)
    inner = fields.decoded(text) if text.startswith('{"output"') else output
    if (exit_code := fields.number(inner, "metadata", "exit_code")) is not None:
        return Output(fields.text(inner, "output"), fields.text(inner, "output"), exit_code)
    return Output(text, text, is_error=is_error or bool(_FAILED.match(text)))


def result(output: Output, call: Call) -> Result:
    if stop := output.stop:
        return stop
    if output.is_error or (output.exit_code and call.name == "apply_patch"):
        return Result.failed(output.body)
    if output.job_id:
        facts = Facts(job_id=output.job_id, job_running=True)
        return Result.succeeded(output.text, facts, output=output.body)
    if output.exit_code is None or call.name == "apply_patch":
        return Result.succeeded(output.body)
    ended = outputs.command(output.text, output.body, output.exit_code)
    if output.body.startswith("command timed out"):
        return evolve(ended, facts=evolve(ended.facts, timed_out=True))
    return ended


def command_end(event: Json) -> Result:
    printed = fields.text(event, "aggregated_output") or (
        fields.text(event, "stdout") + fields.text(event, "stderr")
    )
    if event.get("status") == "declined":
        return outputs.cancelled(printed, "refused")
    return outputs.command(printed, printed, fields.number(event, "exit_code"))


def patch_end(event: Json) -> Result:
    text = fields.text(event, "stdout") + fields.text(event, "stderr")
    if event.get("status") == "declined":
        return outputs.cancelled(text, "refused")
    if event.get("success") is False or event.get("status") == "failed":
        return Result(Status.FAILED, text)
    changes = fields.mapping(event, "changes")
    return outputs.changed(text, *(_change(path, changes[path]) for path in sorted(changes)))


def _change(path: str, change: Any) -> FileChange:
    kinds = {"add": ChangeKind.CREATED, "delete": ChangeKind.DELETED}
    if kind := kinds.get(fields.text(change, "type")):
        return diffs.whole_file(path, fields.text(change, "content"), kind)
    hunks = diffs.unified(fields.text(change, "unified_diff"))
    return FileChange(fields.text(change, "move_path") or path, hunks)
