"""What one call changed on disk, and what it may have changed that undo cannot restore."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from attrs import evolve

from agentrepl.agent.tracking import IN_BACKGROUND, Run, Tracker
from agentrepl.calls import Facts, FileChange, Result
from agentrepl.changes.attribution import Account, Write
from agentrepl.policy.decision import Decision
from agentrepl.tools.paths import display
from agentrepl.tools.protocol import Effects, ToolError

Completion = Callable[[Facts], Facts]


class Watch:
    """Over one call, which may run twice: in the sandbox and then outside it."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._account = Account()
        self._completion: asyncio.Task[Completion] | None = None

    async def run(self, run: Run, decision: Decision, effects: Effects) -> Result:
        """The result still lacks what `completed` adds."""
        tracker = self._tracker
        if effects.runs is None:
            return await self._write(run, effects.writes) if effects.writes else await run()
        if decision.is_read_only:
            return await run()
        if self._completion:
            await asyncio.wait([self._completion])
        if effects.is_background:
            result = await tracker.watch_jobs(run, decision)
            return evolve(result, facts=evolve(result.facts, uncovered=IN_BACKGROUND))
        is_open = await tracker.begin_command(self._account, decision)
        try:
            return await tracker.watch_jobs(run, decision)
        except ToolError as error:
            return error.result
        finally:
            self._completion = tracker.spawn(self._after_command(decision, is_open))

    async def follow(
        self, work: Callable[[], Awaitable[None]], own: Facts, decision: Decision, effects: Effects
    ) -> tuple[FileChange, ...]:
        """Once it `is_ready`: what `work` changes, which is returned, counts as the call's too."""
        tracker, account = self._tracker, Account()
        decision = evolve(decision, findings=())
        is_open = await tracker.begin_command(account, decision)
        kept = {each.path: each for each in own.changes if each.before or each.after}
        later: list[FileChange] = []

        async def complete() -> Completion:
            if is_open:
                await tracker.end_command(account, decision)
            for path in kept if effects.writes else ():  # a snapshot may leave out a tool's target
                with contextlib.suppress(OSError):
                    now = await tracker.state_of(tracker.workspace.root / path)
                    account.gaps.pop(path, None)
                    if now != kept[path].after:
                        account.steps[path] = kept[path].after, now
            later.extend(await asyncio.to_thread(account.changes, tracker.objects))
            for path in kept.keys() & account.steps.keys():
                account.steps[path] = kept[path].before, account.steps[path][1]
            for path in {each.path for each in own.changes} - kept.keys():
                account.steps.pop(path, None)  # with no first state, it is beyond undo as it was
            whole = await asyncio.to_thread(account.changes, tracker.objects)
            changes = tuple({each.path: each for each in (*own.changes, *whole)}.values())
            uncovered = "; ".join(filter(None, dict.fromkeys((own.uncovered, account.uncovered()))))
            return lambda facts: evolve(facts, changes=changes, uncovered=uncovered)

        try:
            await work()
        finally:
            self._completion = tracker.spawn(complete())
        await self.is_ready(None)
        return tuple(later)

    async def is_ready(self, timeout_seconds: float | None) -> bool:
        if self._completion:
            await asyncio.wait([self._completion], timeout=timeout_seconds)
        return not self._completion or self._completion.done()

    def completed(self, result: Result) -> Result:
        """Once it `is_ready`."""
        if not self._completion:
            return result
        return evolve(result, facts=self._completion.result()(result.facts))

    async def _after_command(self, decision: Decision, is_open: bool) -> Completion:
        account = self._account
        if is_open:
            await self._tracker.end_command(account, decision)
        changes = await asyncio.to_thread(account.changes, self._tracker.objects)
        return lambda facts: evolve(facts, changes=changes, uncovered=account.uncovered())

    async def _write(self, run: Run, paths: Iterable[Path]) -> Result:
        writes: list[Write] = []
        try:
            for path in paths:
                writes.append(await self._tracker.begin_write(path))
            return await run()
        finally:
            self._completion = self._tracker.spawn(self._after_writes(writes))

    async def _after_writes(self, writes: list[Write]) -> Completion:
        for write in writes:
            await self._tracker.end_write(write)
        workspace = self._tracker.workspace
        by_name = {display(workspace, workspace.root / write.path): write for write in writes}

        def complete(facts: Facts) -> Facts:
            account = Account()
            changes = [account.with_states(each, by_name.get(each.path)) for each in facts.changes]
            return evolve(facts, changes=tuple(changes), uncovered=account.uncovered())

        return complete
