"""`/merge`, which brings a worktree's changes into the main checkout."""

from collections.abc import Callable

from agentrepl.core.capabilities import WorktreeCapability
from agentrepl.core.humanize import plural, some_of
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.session import Session
from agentrepl.core.undo_plans import MergePlan
from agentrepl.ui.commands.table import Command, CommandError, Console, as_command_error, check_idle
from agentrepl.ui.questions.question import ALLOW, REFUSE
from agentrepl.view.formatters.changes import change_blocks
from agentrepl.view.text.blocks import Text
from agentrepl.view.transcript.renames import count_files

_HAND_OVER = "a"
_MAX_NAMED = 6


class Merge:
    """Holds a planned merge, and carries out the user's answer. Methods raise `CommandError`."""

    def __init__(
        self, session: Session, worktree: WorktreeCapability, console: Console, plan: MergePlan
    ) -> None:
        self.plan = plan
        self._session = session
        self._worktree = worktree
        self._console = console

    @property
    def can_hand_over(self) -> bool:
        return any(each.is_text for each in self.plan.conflicts)

    @property
    def title(self) -> str:
        if conflicts := self.plan.conflicts:
            return f"Cannot merge: {plural(len(conflicts), 'conflict')}"
        return "Merge into the main checkout"

    @property
    def warnings(self) -> list[str]:
        plan, found = self.plan, []
        if by_hand := [each.path for each in plan.conflicts if not each.is_text]:
            found.append(f"Settle by hand, in either checkout: {some_of(by_hand, _MAX_NAMED)}")
        if plan.left_out:
            found.append(f"Left out, so merge with git: {some_of(plan.left_out, _MAX_NAMED)}")
        return found

    async def apply(self) -> None:
        if self.plan.conflicts:
            raise CommandError("Nothing is merged while there is a conflict")
        with as_command_error(UsageError):
            await self._worktree.merge(self.plan)
        files = plural(count_files(self.plan.changes), "file")
        self._console.flash(f"Merged {files}; /undo takes it back")

    async def hand_over(self) -> None:
        """Mark the conflicts in the worktree's files, and ask the agent to resolve them."""
        with as_command_error(UsageError):
            self._session.submit(await self._worktree.bring_conflicts(self.plan))


def merge_command(
    session: Session, console: Console, review: Callable[[Merge], None] | None
) -> Command:
    """Return the command. A layout with panes shows the merge in its `review`."""

    async def show(worktree: WorktreeCapability) -> None:
        with as_command_error(UsageError):
            merge = Merge(session, worktree, console, await worktree.plan_merge())
        if not merge.plan.changes:
            raise CommandError(" ".join(["There is nothing new to merge.", *merge.warnings]))
        if review:
            review(merge)
        else:
            await _ask(merge, console)

    def run(_: str) -> None:
        if session.worktree is None:
            raise CommandError("This is no worktree. /new --worktree or agentrepl -w makes one.")
        check_idle(session)
        console.start(show(session.worktree))

    does = "bring this worktree's changes into the main checkout"
    return Command("merge", does, run, gives_way=session.worktree is None)


async def _ask(merge: Merge, console: Console) -> None:
    plan, choices = merge.plan, {}
    if not plan.conflicts:
        choices[ALLOW] = "merge"
    elif merge.can_hand_over:
        choices[_HAND_OVER] = "have the agent resolve"
    conflicts = [Text(f"{each.path}: {each.cause}", "class:error") for each in plan.conflicts]
    blocks = [*conflicts, *change_blocks(plan.changes, named=True)]
    key = await console.ask(merge.title, blocks, {**choices, REFUSE: "cancel"}, merge.warnings)
    if key in choices:
        await (merge.apply() if key == ALLOW else merge.hand_over())
