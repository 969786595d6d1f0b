"""Whatever the keys, events and kills, nothing reaches a tab that it was not meant for,
and no worktree's changes are lost.

`Walk` keeps its own record of what each tab should have, from what a user could see, and checks the
application against it after every step. Each step is a method whose name is in `STEPS`.
"""

import random
import re
from collections import defaultdict
from itertools import count
from pathlib import Path

import pytest
from attrs import Factory, define

from agentrepl.cli.worktrees import tidy_up
from agentrepl.core.calls import MERGE_WORKTREE
from agentrepl.core.events import Outcome, TurnEnded
from tests.support.context import until
from tests.support.repositories import repository
from tests.support.screen import CTRL_C, ENTER, ESC, TAB, mouse
from tests.support.tabs import alt, with_tabs

# How often each is taken.
STEPS = {"new": 3, "close": 2, "go": 3, "cycle": 2, "type": 3, "send": 2, "event": 6}
STEPS |= {"answer": 5, "stray_tab": 1, "answer_and_leave": 1, "kill": 2, "wait": 2}
STEPS |= {"merge": 5, "undo_merge": 1}


@define(eq=False)
class Expected:
    tab: object
    folder: Path
    merged: list[set[str]] = Factory(list)  # the files of each merge that stands
    draft: str = ""
    prompts: list[str] = Factory(list)
    asks_for: str = ""  # the file of the command that waits for an answer
    is_stalled: bool = False
    has_grant: bool = False
    kills: int = 0
    outcomes: list[Outcome] = Factory(list)  # as they happened


class Walk:
    def __init__(self, user, folder, seed):
        self.user, self.folder, self.random = user, folder, random.Random(seed)
        self.words = (f"w{number}" for number in count())
        self.tabs, self.queue, self.files = [], [], defaultdict(set)
        self.shown = self.follow(user.tab)

    def follow(self, tab):
        self.tabs.append(expected := Expected(tab, tab.session.info.workspace))
        tab.listeners.append(
            lambda event: type(event) is TurnEnded and expected.outcomes.append(event.outcome)
        )
        return expected

    def number(self, expected):
        return self.tabs.index(expected) + 1

    async def run(self, steps):
        for name in self.random.choices(list(STEPS), list(STEPS.values()), k=steps):
            await getattr(self, name)()
            await self.user.until(self.is_settled, f"the tabs settle after {name}")
            await self.user.frame()
            self.check()

    def is_settled(self):
        return all(
            bool(each.tab.dialog.box) == bool(each.asks_for)
            and each.tab.session.info.busy == bool(each.asks_for or each.is_stalled)
            and (not each.is_stalled or each.tab.activity.doing == "Writing")
            for each in self.tabs
        )

    def check(self):
        user = self.user
        assert user.tabs == [each.tab for each in self.tabs] and user.tab is self.shown.tab
        for folder in {self.folder, *self.files}:
            if folder.exists():
                assert {each.name for each in folder.iterdir()} - {".git"} == self.files[folder]
        assert user.asked in (None, self.number(self.shown))
        for each in self.tabs:
            tab = each.tab
            assert tab.draft.buffer.text == each.draft
            assert [prompt.text for prompt in tab.transcript.prompts] == each.prompts
            assert bool(tab.session.rules.entries()) == each.has_grant
            assert each.outcomes.count(Outcome.INTERRUPTED) == each.kills
            assert tab is user.tab or not tab.dialog.guard
        if self.queue and len(self.tabs) > 1 and not user.asked:
            assert re.search(rf"^  \? {self.number(self.first_asker())} ", user.text, re.M)

    def first_asker(self):
        return self.shown if self.shown.asks_for else self.queue[0]

    async def at_prompt(self):
        if self.user.tab.dialog.guard:
            await self.user.press(TAB)
        if "BROWSE" in self.user.lines[-1]:
            await self.user.press("i")

    async def at_command(self):
        """The line after `:` takes a command, and leaves the draft alone."""
        await self.at_prompt()
        await self.user.press(ESC, ":")

    def withdraw(self, expected):
        expected.asks_for, expected.is_stalled = "", False
        self.queue = [each for each in self.queue if each is not expected]

    async def new(self):
        """The keys after it come in the same read, before there is a tab to take them."""
        if len(self.tabs) < 5:
            await self.at_command()
            word, target = next(self.words), self.random.randrange(len(self.tabs) + 1)
            self.user.send(
                f"new{self.random.choice(['', ' -w', ' --worktree'])}{ENTER}{word}{alt(target + 1)}"
            )
            await self.user.until(lambda: len(self.user.tabs) > len(self.tabs))
            await self.user.loaded()
            self.follow(self.user.tabs[-1]).draft = word
            self.shown = self.tabs[target]

    async def close(self):
        if len(self.tabs) > 1:
            closed, index = self.shown, self.tabs.index(self.shown)
            await self.at_prompt()
            if closed.draft:  # the next new tab would be given it back
                await self.user.press("\x15")
            await self.user.command("/close")
            if closed.asks_for or closed.is_stalled:
                await self.user.see("stop it and close")
                await self.user.wait(1)
                await self.user.press("y", ENTER)
            await until(lambda: len(self.user.sources) < len(self.tabs))
            if closed.folder != self.folder:
                is_needed = bool(self.files[closed.folder] - self.files[self.folder])
                await until(lambda: len(self.user.tab_set.sessions) < len(self.tabs))
                assert closed.folder.exists() == is_needed
            self.withdraw(closed)
            self.tabs.remove(closed)
            self.shown = self.tabs[max(0, index - 1)]

    async def go(self):
        if len(self.tabs) > 1:
            self.shown = self.random.choice(self.tabs)
            number = self.number(self.shown)
            x = re.search(rf"(^| ) {number} ", " " + self.user.lines[0]).end() - 3
            await self.user.press(self.random.choice([alt(number), mouse(0, x, 0)]))

    async def cycle(self):
        keys, step = self.random.choice([("gt", 1), ("gT", -1), ("gtgt", 2), ("gtgT", 0)])
        await self.at_prompt()
        await self.user.press(ESC, keys)
        self.shown = self.tabs[(self.tabs.index(self.shown) + step) % len(self.tabs)]

    async def type(self):
        """If a question has opened by itself, its guard hands the word to the draft."""
        if not self.user.asked:
            await self.at_prompt()
        await self.user.press(word := next(self.words))
        self.shown.draft += word

    async def send(self):
        shown = self.shown
        if shown.draft and not (shown.asks_for or shown.is_stalled):
            await self.at_prompt()
            await self.user.press(ENTER)
            shown.prompts.append(shown.draft)
            shown.draft = ""

    async def event(self):
        """An agent sets to work, whether its tab is in sight or not."""
        if idle := [each for each in self.tabs if not (each.asks_for or each.is_stalled)]:
            each, word = self.random.choice(idle), next(self.words)
            prompt = self.random.choice([f"$ touch {word}"] * 4 + ["stall", "fail", word])
            each.prompts.append(prompt)
            each.tab.session.submit(prompt)
            each.is_stalled = prompt == "stall"
            if prompt == "fail":  # which is handed back
                each.draft = "\n\n".join(filter(None, [prompt, each.draft]))
                await each.tab.session.wait()
                assert each.tab.draft.buffer.text == each.draft
                each.draft = each.draft.removeprefix(prompt).lstrip()
                each.tab.draft.show(each.draft)
            elif prompt[0] == "$" and each.has_grant:
                self.files[each.folder].add(word)
            elif prompt[0] == "$":
                each.asks_for = word
                self.queue.append(each)

    async def open_question(self):
        self.shown = self.first_asker()
        if not self.user.tab.dialog.guard:
            await self.user.press(TAB)
        await self.user.wait(2)
        assert f"│ touch {self.shown.asks_for} " in self.user.text
        assert len(self.tabs) == 1 or self.user.asked == self.number(self.shown)

    async def answer(self):
        if self.queue:
            await self.open_question()
            await self.user.press(letter := self.random.choice("yyna"))
            await self.user.wait(1)
            if letter == "a":
                await self.user.press(ENTER)
                self.shown.has_grant = True
            if letter != "n":
                self.files[self.shown.folder].add(self.shown.asks_for)
            self.withdraw(self.shown)

    async def stray_tab(self):
        """Tab is hit in the midst of typing, and the word after it begins with an answer."""
        if self.queue and not self.shown.asks_for:
            await self.at_prompt()
            await self.user.press(TAB)
            await self.user.wait(self.random.choice([0, 1]))
            await self.user.press("yes")
            self.shown.draft += "yes"

    async def answer_and_leave(self):
        """An answer that has not settled when its tab is left counts for no tab."""
        if self.queue and not self.shown.asks_for:
            origin = self.shown
            await self.open_question()
            await self.user.press("y" + alt(self.number(origin)))
            await self.user.wait(1)
            self.shown = origin

    async def kill(self):
        if self.shown.asks_for or self.shown.is_stalled:
            await self.user.press(CTRL_C)
            self.shown.kills += 1
            self.withdraw(self.shown)

    async def go_to_idle(self, wanted):
        idle = [each for each in self.tabs if not (each.asks_for or each.is_stalled)]
        if found := [each for each in idle if wanted(each)]:
            self.shown = self.random.choice(found)
            await self.user.press(alt(self.number(self.shown)))
            await self.at_command()
        return found

    async def merge(self):
        main = self.files[self.folder]
        if await self.go_to_idle(lambda each: self.files[each.folder] - main):
            shown, turns = self.shown, len(self.shown.outcomes)
            await self.user.press("merge", ENTER)
            await self.user.see("y merge")
            await self.user.press("y")
            await self.user.until(lambda: len(shown.outcomes) > turns)
            shown.merged.append(self.files[shown.folder] - main)
            main |= shown.merged[-1]

    async def undo_merge(self):
        if await self.go_to_idle(lambda each: each.merged):
            rows = [*self.shown.tab.transcript.rows.values()]
            row = [r for r in rows if r.call.name == MERGE_WORKTREE and not r.call.is_undone][-1]
            await self.user.press(f"undo {row.number}", ENTER)
            await self.user.see("y undo")
            await self.user.wait(1)
            await self.user.press("y", ENTER)
            await self.user.until(lambda: row.call.is_undone)
            self.files[self.folder] -= self.shown.merged.pop()

    async def wait(self):
        await self.user.wait(self.random.choice([0.1, 1]))


@pytest.mark.parametrize("seed", [7, 12])  # each merges, undoes, and keeps and removes a worktree
async def test_no_key_answer_or_grant_reaches_the_wrong_tab(tmp_path, monkeypatch, seed):
    async with with_tabs(repository(tmp_path, {}), monkeypatch, size=(100, 24)) as user:
        await (walk := Walk(user, tmp_path, seed)).run(60)
    tidy_up(walk.files)  # as quitting does
    main = walk.files[tmp_path]
    assert all(folder.exists() or files <= main for folder, files in walk.files.items())
