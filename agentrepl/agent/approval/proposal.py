"""Holds what a call would do, as the model asked for it or as the user has revised it."""

import asyncio
import json
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from attrs import evolve

from agentrepl.core.calls import Call, FileChange, Hunk, Result, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import diffs, encodings
from agentrepl.core.fs.encodings import read_or_empty
from agentrepl.core.fs.folders import state_folder
from agentrepl.policy.secrets.redactor import MARKER
from agentrepl.tools.files.edit import PendingEdit, PreviewsEdit
from agentrepl.tools.protocol import Context, Tool, ToolSpec

_MAX_DIFF_CHARS = 20_000
_READ_AGAIN = "Read the file before you change it again, and keep to the user's choice."


@frozen
class Proposal:
    """Pairs a call with its parsed tool, and with the user's revision if there is one."""

    call: Call
    spec: ToolSpec
    tool: Tool
    draft: PendingEdit | None = None  # once a file's change has been shown, that is what is written
    _first: "Proposal | None" = None  # the model's own
    revision: str = ""  # what the model must know of the user's part in it

    @property
    def changes(self) -> tuple[FileChange, ...]:
        return (self.draft.change,) if self.draft else ()

    def editable(self, effects: Effects) -> str | None:
        """Return the text that the user may edit: a file's new content, a command, or None."""
        if self.draft:
            return self.draft.text if _is_whole_text(self.draft.text) else None
        return effects.runs if effects.runs == self.call.arguments.get("command") else None

    async def with_secrets_restored(
        self, effects: Effects, masked: Mapping[str, str]
    ) -> "Proposal":
        """Keep the markers of withheld text from being written anywhere.

        In an edit, a marker becomes its value again if the file holds that value already. The
        call, which is logged, keeps the marker. Raises `ToolError` for any other use of one.
        """
        if effects.spares_files:
            return self
        source = json.dumps(self.call.arguments)
        if not (markers := set(MARKER.findall(source))):
            return self
        text = await asyncio.to_thread(_text_of, effects.writes[0]) if effects.writes else ""
        for marker in sorted(markers):
            if marker in masked and masked[marker] in text:
                source = source.replace(marker, json.dumps(masked[marker])[1:-1])
            elif marker not in text:
                raise ToolError(
                    f"Not run: {marker} stands for text that was withheld from you, and would be "
                    "written in its place. A marker works only in an edit of the file that you "
                    "read it in. Read that file and edit it, or have a command copy the text.",
                    "it holds a withheld value's marker",
                )
        return evolve(self, tool=self.spec.parse(json.loads(source)))

    async def with_draft(self, context: Context, after: PendingEdit | None = None) -> "Proposal":
        """Work out an edit's change, to show it. Raises `ToolError` if it could not be made."""
        if self.draft or not isinstance(self.tool, PreviewsEdit):
            return self
        return evolve(self, draft=await self.tool.draft(context, after))

    def with_edit(self, text: str) -> "Proposal":
        """Take the user's text for the file or the command.

        This blocks, so call it in a thread. Raises `ToolError`.
        """
        if self.draft:
            return self._redrafted(self.draft.edited(text), "edited the file's new text")
        first = self._first or self
        call = evolve(self.call, arguments={**self.call.arguments, "command": text})
        note = f"[The user edited your command. This result is for theirs:\n{text}\n]"
        tool = self.spec.parse(call.arguments)
        return Proposal(call, self.spec, tool, None, first, note if call != first.call else "")

    def with_hunks(self, chosen: Collection[int]) -> "Proposal":
        """Keep only the chosen hunks of the change. This blocks, so call it in a thread."""
        if self.draft is None:
            return self
        did = f"accepted {len(chosen)} of {len(self.draft.change.hunks)} hunks"
        if self.revision:
            did = f"edited the file's new text and {did}"
        return self._redrafted(self.draft.with_hunks(chosen), did)

    def _redrafted(self, draft: PendingEdit, did: str) -> "Proposal":
        first = self._first or self
        if first.draft is None or first.draft.text == draft.text:
            return first
        difference = _diff(diffs.hunks(first.draft.text, draft.text))
        note = (
            f"[The user {did}, and this result is for their version. From the file as you meant "
            f"it (-) to theirs (+):\n{difference}\n{_READ_AGAIN}]"
        )
        return evolve(self, draft=draft, first=first, revision=note)

    async def run(self, context: Context) -> Result:
        result = await (self.draft or self.tool).run(context)
        return await self.save_user_version(result) if result.error else result

    async def save_user_version(self, failure: Result, text: str | None = None) -> Result:
        """Save the user's unwritten version of a file, and return the failure saying where it is.

        `text` is a newer version than the draft's.
        """
        if self.draft is None or (text is None and not self.revision):
            return failure
        name, text = self.draft.original.path.name, self.draft.text if text is None else text
        try:
            where = f"is kept in {await asyncio.to_thread(_keep, name, text)}"
        except OSError as error:
            where = f"could not be kept: {error.strerror}"
        return evolve(
            failure,
            text=f"{failure.text}\nThe user's version was not written. It {where}",
            error=f"{failure.error}; your version {where}",
        )


def _text_of(path: Path) -> str:
    data = read_or_empty(path, encodings.MAX_WHOLE_BYTES)
    encoding = encodings.detect(data)
    return data.decode(encoding.codec, "replace") if encoding else ""


def _keep(name: str, text: str) -> Path:
    """Write the text to a folder of its own, which no other user can read, and return its path."""
    folder = state_folder() / "edits"
    state_folder().mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
    path = Path(tempfile.mkdtemp(prefix="", dir=folder), name)
    path.write_bytes(text.encode(errors="surrogateescape"))
    return path


def _is_whole_text(text: str) -> bool:
    """Say whether the text is all UTF-8. Other bytes would not come back from an editor."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _diff(hunks: tuple[Hunk, ...]) -> str:
    text = "\n".join(
        "\n".join((f"@@ line {hunk.new_start} of theirs @@", *hunk.lines)) for hunk in hunks
    )
    return text if len(text) <= _MAX_DIFF_CHARS else text[:_MAX_DIFF_CHARS] + "\n(cut short)"
