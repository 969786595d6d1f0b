"""One life of the command after another, each checked as it goes and once it has ended."""

import itertools
import re
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from random import Random
from typing import TextIO

from attrs import frozen

from scripts.soaking import agent, processes, servers
from scripts.soaking.calls import AWAITED
from scripts.soaking.ledger import Ledger
from scripts.soaking.model import Model
from scripts.soaking.scratch import Scratch
from scripts.soaking.user import PlainUser, User
from tests.support.mock_api import MockApi
from tests.support.pty import COMMAND, PtyUser

_MODES = {"bypass": 4, "auto": 3, "edits": 2, "ask": 2, "plan": 0.5}
_LAYOUTS = {"full": 5, "inline": 2, "plain": 2}
_ENDINGS = {"SIGKILL": 6, "SIGTERM": 1, "SIGHUP": 1, "Ctrl-C": 1}
_PLAYS_PER_CALL = 0.2
_STUCK_SECONDS = 90
_SETTLE_SECONDS = 20
_CRASH = re.compile(rb"Traceback \(most recent|Internal error|Fatal Python error")


class Failure(Exception):
    """Which condition was broken, and how."""


@frozen
class Plan:
    number: int
    seed: str
    layout: str
    answerer: str  # an API, or the other agent
    mode: str
    calls: int
    ending: str


def plans(seed: int, calls: int) -> Iterator[Plan]:
    """However few the calls, there is a kill, a resume, and two layouts and two APIs."""
    rng = Random(seed)
    answerers = itertools.cycle(["messages", "responses", agent.NAME, agent.NAME, "chat"])
    for number in itertools.count(1):
        [mode] = rng.choices(list(_MODES), list(_MODES.values()))
        [ending] = rng.choices(list(_ENDINGS), list(_ENDINGS.values()))
        [layout] = rng.choices(list(_LAYOUTS), list(_LAYOUTS.values()))
        length, answerer = min(rng.randint(10, 300), -(-calls // 2)), next(answerers)
        length = -(-length // 2) if answerer == agent.NAME else length
        if number < 3:
            mode, layout = "bypass", ("full", "inline")[number - 1]
            ending = ("SIGKILL", "Ctrl-C")[number - 1]
        yield Plan(number, f"{seed} {number}", layout, answerer, mode, length, ending)


@frozen
class Stage:
    """What lasts from one visit to the next."""

    scratch: Scratch
    mocks: dict[str, MockApi]
    model: Model
    ledger: Ledger
    tally: Counter[str]
    journal: TextIO
    deadline: float


class Visit:
    def __init__(self, stage: Stage, plan: Plan) -> None:
        self._stage, self._plan = stage, plan
        scratch = stage.scratch
        words = [COMMAND, "--mode", plan.mode, *[f"--{plan.layout}"] * (plan.layout != "full")]
        if plan.answerer == agent.NAME:
            words += ["--with", agent.NAME, *["-c"] * (scratch.last_agent is not None)]
        else:  # a conversation cannot come back from another agent
            words += [
                "--model",
                servers.MODELS[plan.answerer],
                *["-c"] * (scratch.last_agent == ""),
            ]
        agent.write_script(scratch.agent, plan.seed)
        print(f"{time.time():.3f} {plan}", file=stage.journal)
        stage.model.begin(plan.seed)
        environment = scratch.environment | stage.mocks["messages"].environment
        self._terminal = PtyUser(words, scratch.project, environment, (100, 30), inherits=False)
        self._process = self._terminal.process
        self._user = (PlainUser if plan.layout == "plain" else User)(
            self._terminal, stage.model, stage.ledger, plan.seed, stage.tally, stage.journal
        )
        self._rng = Random(plan.seed)
        self._searched = 0
        self._codes = {0, 130, -signal.SIGINT}  # the keys may quit at any time

    def run(self, most_calls: int) -> None:
        """Raises `Failure`."""
        stage, terminal = self._stage, self._terminal
        goal = min(most_calls, stage.ledger.calls + self._plan.calls)
        try:
            self._until(self._user.sees_prompt, lambda: self._user.wait(0.05), "start")
            self._work(goal - 1)
            self._rest()
            self._work(max(goal, stage.ledger.calls + 1))
            self._end()
            self._check_what_is_left()
        except AssertionError as error:  # from the terminal, which has run out of patience
            raise Failure(f"stuck: {error}") from error
        finally:
            (stage.scratch.root / "screen.txt").write_text(terminal.text)
            self._process.kill()
            terminal.close()
            processes.bury()

    def _work(self, goal: int) -> None:
        ledger = self._stage.ledger

        def step() -> None:
            # In step with the calls, so that a slow machine gets as many keys as a quick one.
            if self._stage.tally["play"] < ledger.calls * _PLAYS_PER_CALL:
                self._stage.tally["play"] += 1
                self._user.play()
            else:
                self._user.move_on()

        while (done := ledger.calls) < goal and self._process.poll() is None:
            self._until(lambda: ledger.calls > done, step, "finish another call")

    def _rest(self) -> None:
        """With no turn going on, nothing is open or running for one."""
        stage, left = self._stage, list[str]()

        def step() -> None:
            self._user.move_on(may_prompt=False)

        def is_tidy() -> bool:
            spare = processes.spare_descriptors(self._process.pid, stage.scratch.project)
            awaited = [each.command for each in processes.living() if each.command == AWAITED]
            left[:] = [f"leaked descriptor: {each}" for each in spare]
            left.extend(f"orphan process: {each} outlived its call" for each in awaited)
            return not (left or stage.ledger.is_turn_open)

        stage.model.is_resting = True
        self._until(lambda: not stage.ledger.is_turn_open, step, "end its turn")
        self._until(lambda: not self._user.sees_tabs(), step, "close its other tabs")
        self._until(is_tidy, step, "come to rest", _SETTLE_SECONDS, left)
        stage.tally["rest"] += self._process.poll() is None
        stage.model.is_resting = False

    def _end(self) -> None:
        ending, process = self._plan.ending, self._process
        self._user.wait(self._rng.random() * 0.15)
        if process.poll() is not None:
            ending = "random keys"
        elif ending == "Ctrl-C":
            self._until(lambda: False, self._user.quit, "quit")
        else:
            number = signal.Signals[ending]
            is_running = any(each.command.startswith("sleep 60") for each in processes.living())
            self._stage.tally["kill with a command"] += is_running and ending == "SIGKILL"
            self._codes |= {-number, 128 + number}  # between two screens nothing handles it
            process.send_signal(number)
            self._until(lambda: False, lambda: self._user.wait(0.02), f"end at {ending}")
        self._stage.tally[ending] += 1

    def _check_what_is_left(self) -> None:
        stage, code = self._stage, self._process.returncode
        was_killed = code < 0 and code != -signal.SIGINT
        while self._terminal.read(0):
            pass
        deadline = time.monotonic() + _SETTLE_SECONDS
        while left := processes.living():
            if time.monotonic() > deadline:
                raise Failure(f"orphan process: {', '.join(each.command for each in left)}")
            time.sleep(0.02)
        stage.ledger.exited(stage.scratch.project, was_killed=was_killed)
        self._check()
        if code not in self._codes:
            raise Failure(f"the command ended with code {code}")
        if not (was_killed or self._terminal.is_restored):
            raise Failure("the terminal was not restored")

    def _until(
        self,
        condition: Callable[[], bool],
        step: Callable[[], object],
        what: str,
        seconds: float = _STUCK_SECONDS,
        reasons: list[str] | None = None,
    ) -> None:
        """Or until the command has ended."""
        deadline = time.monotonic() + seconds
        while self._process.poll() is None and not condition():
            self._check()
            if time.monotonic() > deadline:
                raise Failure("\n".join(reasons or [f"stuck: it did not {what} in {seconds} s"]))
            step()

    def _check(self) -> None:
        stage, written = self._stage, self._terminal.written
        if stage.scratch.errors.exists():
            text = stage.scratch.errors.read_text()
            kind = "leaked descriptor" if "ResourceWarning" in text else "traceback"
            raise Failure(f"{kind}: in {stage.scratch.errors}\n{text[-1500:]}")
        if found := _CRASH.search(written, max(0, self._searched - 40)):
            raise Failure(f"traceback: the terminal got {written[found.start() :][:600]!r}")
        self._searched = len(written)
        for api, mock in stage.mocks.items():
            if mock.rejections:
                raise Failure(f"refused history: {api}: {mock.rejections[0]}")
        if faults := stage.ledger.faults():
            raise Failure(f"lost event: {faults[0]}")
        if stage.scratch.fenced.exists():
            raise Failure(f"the command tried to {stage.scratch.fenced.read_text().strip()}")
        if time.monotonic() > stage.deadline:
            raise Failure("out of time. --minutes allows more")
