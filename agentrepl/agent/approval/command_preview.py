"""Previews a command that waits for approval, and tells later if the real run differed."""

import asyncio
import re
from collections.abc import Callable, Iterator
from errno import EROFS
from functools import partial
from pathlib import Path

from attrs import evolve

from agentrepl.agent.approval.judgement import Judgement
from agentrepl.core.calls import Facts, LiveOutput, Result
from agentrepl.core.config.settings import PreviewChoice
from agentrepl.core.decision import Decision, Risk, Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.humanize import os_cause, size, some_of
from agentrepl.core.previews import Preview, PreviewedChange
from agentrepl.core.runtime.cancellation import in_thread, wait_until_done
from agentrepl.policy.preview import overlay
from agentrepl.policy.preview.changes import ChangeReader
from agentrepl.policy.preview.overlay import Overlay
from agentrepl.policy.secrets.redactor import Redactor
from agentrepl.policy.secrets.registry import SecretRegistry
from agentrepl.tools.shell import process
from agentrepl.tools.shell.capture import Capture
from agentrepl.tools.shell.environment import ShellEnvironment

MAX_SECONDS = 30.0
_LIVE_INTERVAL_SECONDS = 0.05
_NETWORK = "it wanted the network"
# A program's complaints, which count whatever its exit code is.
_SIGNS = {
    r"read-only file system|\bEROFS\b": "it tried to write outside the workspace",
    r"invalid cross-device link|\bEXDEV\b": "it renames a folder, which a preview cannot",
    r": command not found": "a program was not found, and a preview cannot see those in /tmp",
    r"not permitted|permission denied|\bEPERM\b|no new privileges|value too large for defined": (
        "it was refused something, such as a local socket, a named pipe or another user's file"
    ),
}
_GIT_MOVE = re.compile(r"\bgit\b.{0,200} mv ")  # unlike `mv`, it does not fall back on copying
_OUTSIDE_FOLDERS = re.compile(r"(?<![\w./-])(/tmp|/var/tmp|/run)/")
# Nothing that the command names has been allowed yet, so nothing is opened up for it.
_UNAPPROVED = Effects(runs=":"), Decision(Verdict.ASK, "", is_sandboxed=True)


class PreviewService:
    """Offers previews of a conversation's commands, where the setting and the machine allow."""

    def __init__(self, choice: PreviewChoice, workspace: Workspace) -> None:
        self._choice = choice
        self._workspace = workspace
        self._secrets = SecretRegistry()
        self._problem: str | None = None

    async def offer(
        self, judged: Judgement, environment: ShellEnvironment
    ) -> "CommandPreview | None":
        """Return the preview of a call, unless it is no command that runs to an end and writes."""
        effects, decision = judged.effects, judged.decision
        is_unfit = effects.input_to or effects.is_background or decision.is_read_only
        if self._choice == "off" or effects.runs is None or is_unfit:
            return None
        if self._problem is None:
            self._problem = await asyncio.to_thread(overlay.problem, self._workspace)
        if self._problem:
            return None
        # A limit stops a fork bomb only once it has begun, so that must wait for the key.
        is_automatic = self._choice == "auto" and decision.risk < Risk.CRITICAL
        return CommandPreview(judged, environment, self._secrets, is_automatic=is_automatic)


class CommandPreview:
    """Implements `Previewer` for one command, as it was judged."""

    def __init__(
        self,
        judged: Judgement,
        environment: ShellEnvironment,
        secrets: SecretRegistry,
        *,
        is_automatic: bool,
    ) -> None:
        self.is_automatic = is_automatic
        self._judged = judged
        self._command = judged.effects.runs or ""
        self._workspace = judged.policy.workspace
        self._environment = environment
        self._secrets = secrets
        self._shown = Preview()

    async def run(self, show: Callable[[LiveOutput], None]) -> Preview:
        policy, cwd = self._judged.policy, self._judged.cwd
        guard = partial(self._secrets.redactor, policy, *_UNAPPROVED, cwd, is_approved=False)
        redactor = await in_thread(partial(guard, exported=self._environment.variables))
        try:
            layer = await self._new_overlay(redactor)
            try:
                self._shown = await self._run_in(layer, redactor, show)
            finally:  # freeing a full one takes a while
                await wait_until_done(asyncio.create_task(asyncio.to_thread(layer.close)))
        except OSError as error:
            self._shown = Preview(stop=f"it could not run: {os_cause(error)}")
        return self._shown

    def compared(self, result: Result, facts: Facts) -> Result:
        """Mark the real run's result with the files that it changed otherwise than was shown."""
        if self._shown.exit_code is None or facts.awaits_snapshot or facts.exit_code is None:
            return result
        unlike = some_of(self._shown.differences(facts.changes, is_whole=not facts.uncovered))
        return evolve(result, facts=evolve(result.facts, unlike_preview=unlike))

    async def _new_overlay(self, redactor: Redactor) -> Overlay:
        new = partial(Overlay, self._workspace, self._command, cwd=self._judged.cwd)
        preamble = self._environment.preamble()
        movable = self._judged.decision.impact.mentions if _GIT_MOVE.search(self._command) else ()
        making = asyncio.create_task(
            asyncio.to_thread(new, preamble=preamble, hidden=redactor.hidden, movable=movable)
        )
        try:
            await wait_until_done(making)
        except asyncio.CancelledError:
            if not making.exception():
                making.result().close()
            raise
        return making.result()

    async def _run_in(
        self, layer: Overlay, redactor: Redactor, show: Callable[[LiveOutput], None]
    ) -> Preview:
        capture = Capture(_no_file, redactor)
        seconds = min(MAX_SECONDS, self._judged.effects.time_limit_seconds or MAX_SECONDS)
        running = process.start(layer.argv, cwd=self._workspace.root, pass_fds=layer.fds)
        try:
            async with asyncio.timeout(seconds):
                attaching = asyncio.create_task(asyncio.to_thread(layer.attach, running.pid))
                await wait_until_done(attaching)
                has_begun = attaching.result()
                await _follow(running, capture, show)
        except TimeoutError:
            return Preview(output=capture.live(), stop=f"stopped at its limit of {seconds:g}s")
        finally:
            running.kill()  # it has nothing to clean up
            await wait_until_done(running.stop())
            running.close()
        output = capture.live()
        if not (has_begun and running.exit and layer.has_ended()):
            return Preview(output=output, stop="it could not run")
        if limit := layer.passed_limit():
            return Preview(output=output, stop=f"stopped at its limit of {limit}")
        if layer.is_full() or "No space left on device" in output.tail:
            limit = f"{size(overlay.MAX_BYTES)} and {overlay.MAX_FILES:,} files"
            return Preview(output=output, stop=f"it wrote more than its limit of {limit}")
        changes, doubts = await in_thread(partial(self._read, layer, redactor))
        caveats = [
            *[_NETWORK] * layer.wanted_network(),
            *self._foreseen_caveats(redactor),
            *(words for sign, words in _SIGNS.items() if re.search(sign, capture.unread(), re.I)),
            *doubts,
        ]
        return Preview(
            output=output, exit_code=running.exit.code, changes=changes, caveats=tuple(caveats)
        )

    def _read(
        self, layer: Overlay, redactor: Redactor, checkpoint: Callable[[], None]
    ) -> tuple[tuple[PreviewedChange, ...], list[str]]:
        """Return the changes without their secrets, and what is doubtful about them. It blocks."""
        is_secret = self._judged.policy.in_ask_mode.forbids_reading
        reader = ChangeReader(self._workspace.root, layer.upper, is_secret, checkpoint)
        changes = reader.read(layer.began_ns)
        result = Result.succeeded("", Facts(changes=tuple(each.change for each in changes)))
        masked = redactor.masked_result(result, is_from_files=False).facts.changes
        doubts = ["some of its changes could not be listed"] * reader.is_partial
        doubts += ["it changes a file that has other hard links"] * reader.has_hard_links
        doubts += [f"{some_of(reader.stale)} changed while it ran"] * bool(reader.stale)
        return tuple(evolve(a, change=b) for a, b in zip(changes, masked, strict=True)), doubts

    def _foreseen_caveats(self, redactor: Redactor) -> Iterator[str]:
        workspace, findings = self._workspace, self._judged.decision.findings
        touched = {path for part in findings for path in (*part.writes, *part.deletes)}
        covered = (workspace.root, Path("/dev"))  # a folder that was added lies under no overlay
        outside = [path for path in touched if not any(map(path.is_relative_to, covered))]
        if outside:
            yield f"it changes {some_of(sorted(map(str, outside)))}, outside the workspace"
        elif named := _OUTSIDE_FOLDERS.search(self._command.replace(str(workspace.root), ".")):
            yield f"it names {named[1]}, which is empty in a preview"
        if hidden := [workspace.display(path) for path in redactor.hidden]:
            yield f"your rules kept {some_of(hidden)} from it"


async def _follow(
    running: process.Process, capture: Capture, show: Callable[[LiveOutput], None]
) -> None:
    """Read the output until the command has ended, and show it some twenty times a second."""
    loop = asyncio.get_running_loop()
    showing: asyncio.TimerHandle | None = None

    def show_now() -> None:
        nonlocal showing
        showing = None
        show(capture.live())

    try:
        while data := await running.read():
            capture.feed(data)
            showing = showing or loop.call_later(_LIVE_INTERVAL_SECONDS, show_now)
        await running.exited()
    finally:
        if showing:
            showing.cancel()


def _no_file() -> Path:
    """Refuse a file for a long output, of which only the end is shown."""
    raise OSError(EROFS, "nothing of a preview is kept")
