"""This module connects the draft to a conversation and a project, and adds the keys for that."""

from agentrepl.core.events import Event, TurnEnded, UnsentDropped
from agentrepl.core.session import Session, ShellCommand
from agentrepl.store.recovery import SETTLING, still_unsent
from agentrepl.ui.commands.table import is_shell_line, route
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key, Table
from agentrepl.ui.screen.prompt.draft import ExpandedDraft, is_image
from agentrepl.ui.screen.prompt.history import PromptHistory
from agentrepl.ui.screen.prompt.history_files import PromptStore
from agentrepl.ui.screen.prompt.path_completion import PathSource, resource_choices
from agentrepl.ui.screen.prompt.vi import Vi
from agentrepl.ui.screen.tab import Tab


class PromptController:
    """Gives a tab's draft its history, completions, vi mode, `!commands` and editor."""

    def __init__(self, session: Session, tab: Tab) -> None:
        self._session = session
        self._tab = tab
        self._draft = draft = tab.draft
        root, storage = session.info.workspace, session.storage
        # A conversation that is not stored, such as the demo's, leaves no prompts behind either.
        self._store = PromptStore(root, self._unsent, tab.flash.warn) if storage else None
        self._history = PromptHistory(draft, tab.line, self._store, tab.scheduler.now)
        self._handed_back = still_unsent(storage.past) if storage else []
        self._vi = Vi(draft, tab.focus, is_on=draft.is_vi)
        if mcp := self._session.mcp:
            draft.menu.sources.append(lambda document: resource_choices(mcp, document))
        draft.menu.sources.append(PathSource(root, tab.scheduler.now))
        draft.on_sending, draft.on_edge, draft.badge = self._sending, self._past_edge, self._badge
        tab.on_close.append(self._note_if_dropped)
        if store := self._store:
            draft.buffer.on_text_changed += lambda _: store.save_soon()
            tab.on_close.append(store.close)
            if not draft.is_empty:
                store.save_soon()
        tab.before_key.append(self._vi.before_key)
        tab.after_key.append(draft.vi_changes.after_key)
        tab.before_frame.append(self._note_if_dropped)

    def with_keys(self, table: Table) -> Table:
        draft, history = self._draft, self._history
        at_prompt = [
            Key(
                "run_command",
                ("enter",),
                "on a draft that begins with !: run it in the shell",
                self._run_command,
                when=self._is_command,
            ),
            Key("search_history", ("ctrl-r",), "search earlier prompts", history.search),
            Key("edit", ("ctrl-g",), "edit the draft in $EDITOR", self._edit),
            *self._vi.keys(lambda older: self._past_edge(-older)),
            *draft.menu.keys(),
        ]
        older = Key(
            "search_history",
            ("ctrl-r",),
            "in the history: an older match",
            lambda: history.older(),
            when=lambda: history.is_searching,
        )
        return {
            **table,
            Scope.PROMPT: [*table.get(Scope.PROMPT, ()), *at_prompt],
            Scope.LINE: [*table.get(Scope.LINE, ()), older],
        }

    def restore_draft(self) -> None:
        """Bring back, in the background, a draft that an earlier run left unsent."""
        if self._store:
            self._tab.start(self._restore(self._store))

    def on_event(self, event: Event) -> None:
        if type(event) in SETTLING:
            self._handed_back = []
        elif type(event) is TurnEnded:
            self._handed_back += event.unsent

    def _note_if_dropped(self) -> None:
        """Record that prompts which were handed back have been edited or cleared.

        The log would otherwise hand them back again. What is left of them is saved as the draft.
        """
        if any(prompt not in self._unsent().text for prompt in self._handed_back):
            self._session.record(UnsentDropped())

    def _unsent(self) -> ExpandedDraft:
        return self._history.unsent()

    def _is_command(self) -> bool:
        return is_shell_line(self._draft.buffer.text)

    def _badge(self) -> str:
        return "SHELL" if self._is_command() and self._vi.badge != "NORMAL" else self._vi.badge

    def _sending(self, whole: ExpandedDraft) -> None:
        for start, end in whole.chips:
            if self._session.mentions and not is_image(pasted := whole.text[start:end]):
                self._session.mentions.take_literally(pasted)
        self._history.add(whole)
        self._vi.insert()

    def _run_command(self) -> None:
        whole = self._draft.whole()
        routed = route(whole.text, self._tab.commands)
        if not (isinstance(routed, ShellCommand) and routed.command):
            self._tab.flash.warn("Type a command after the !")
            return
        self._draft.clear()
        self._sending(whole)
        self._tab.viewport.follow()
        self._session.submit(routed)

    def _past_edge(self, step: int) -> None:
        queue = self._session.queue
        if step < 0 and self._draft.is_empty and queue and (queued := queue.take_back_newest()):
            self._draft.take_back([queued])
        else:
            self._history.step(-step)

    def _edit(self) -> None:
        before = self._draft.whole().text

        def edited(text: str | None) -> None:
            if text is not None:
                text = text if before.endswith("\n") else text.removesuffix("\n")
                self._draft.buffer.save_to_undo_stack()
                # What came back to the draft meanwhile, from a turn that failed, stays.
                came_back = self._draft.whole().text.removesuffix(before).removesuffix("\n\n")
                self._draft.show("")
                self._draft.take_back([came_back, text])
            self._tab.scheduler.now()

        self._tab.editor.edit_text(before, "prompt.md", edited)

    async def _restore(self, store: PromptStore) -> None:
        if left := await store.left_draft():
            self._draft.chips.fold(left)  # so that its chips are known again
            # A resumed conversation hands back what was not sent, which the draft may begin with.
            if f"{left.text}\n\n".startswith(f"{self._draft.whole().text}\n\n"):
                self._draft.show("")
            self._draft.take_back([left.text])
            self._tab.flash.say("Your unsent draft is back. Ctrl-C clears it.")
