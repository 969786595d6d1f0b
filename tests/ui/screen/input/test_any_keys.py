import random

import pytest
from attrs import evolve

from agentrepl.core import events
from agentrepl.core.calls import Call, LiveOutput, Result, Status
from agentrepl.ui.screen.input.focus import Scope
from tests.support.sample_calls import SAMPLES
from tests.support.screen import ENTER, ESC, PAGE_DOWN, PAGE_UP, mouse, on_screen
from tests.support.stories import numbered, one_by_one, read, response, said, thought

KEYS = [
    *"jjjkkkJKG{}nNpvyYoqrwshlci? ",
    *("gg", "3j", "4k", "]e", "[e", "]c", "[c", "zM", "zR", "zi", "9G"),
    *("/e\r", "/line 1\r", "/zzz\r", "ffailed\r", "fread\r", "f\r"),
    *("\x04", "\x15", "\x06", "\x02", "\x05", "\x19", "\x17"),
    *(ENTER, ENTER, ESC, PAGE_UP, PAGE_DOWN, mouse(64, 3, 3), mouse(65, 3, 3)),
    mouse(0, 4, 2) + mouse(0, 4, 2, released=True),
    mouse(0, 4, 1) + mouse(32, 9, 5) + mouse(0, 9, 5, released=True),
]
SIZES = [(120, 40), (80, 24), (40, 10), (20, 6), (5, 2)]


def happenings(chance, name):
    sample = evolve(chance.choice(list(SAMPLES.values())), id=name)
    live = Call(name, "bash", {"command": "make"}, Status.RUNNING)
    task = Call(name, "task", {"description": "d", "prompt": "p"})
    streamed = [events.CallDelta(name, n, f"{name}.{n}", "read", "{") for n in range(4)]
    return chance.choice(
        [
            response(sample),
            one_by_one(read(f"{n}.py") for n in range(chance.randrange(6))),
            [said(numbered("line", chance.randrange(1, 60)))],
            [thought(numbered("hm", 6))],
            [events.PromptSent("more"), events.TurnEnded(events.Outcome.FAILED, "Boom.")],
            [events.TextDelta(name, 9, "half"), *streamed, events.ResponseDiscarded(name)],
            [*response(task), *one_by_one([read("n.py") for _ in range(4)], parent_id=name)],
            [
                *response(live),
                events.CallPrinted(name, LiveOutput(numbered("line", 50), 50)),
                events.CallFinished(name, Result.failed("no")),
            ],
        ]
    )


@pytest.mark.parametrize("seed", range(8))
async def test_the_cursor_stays_on_an_item_and_on_screen(seed):
    chance, coming = random.Random(seed), []
    async with on_screen(said("Start.")) as user:
        focus, tab = user.tab.focus, user.tab
        for step in range(200):
            roll = chance.random()
            if focus.current is Scope.PROMPT:
                await user.press(ESC)
            elif roll < 0.3:
                coming = coming or happenings(chance, f"c{step}")
                count = chance.randrange(1, 5)
                await user.show(*coming[:count])
                del coming[:count]
            elif roll < 0.34:
                await user.resize(*chance.choices(SIZES, [2, 4, 4, 1, 1])[0])
            else:
                await user.press(chance.choice(KEYS))
            if focus.current is Scope.BROWSE and user.screen.lines >= 10:
                cursor = tab.viewport.cursor
                assert cursor is not None and tab.outline.nearest(cursor) is cursor
                assert user.at_cursor, f"step {step}\n{user.text}"
