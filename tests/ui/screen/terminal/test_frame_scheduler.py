import asyncio

from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler


def painted_by(scheduler):
    """Paint whenever asked, and return a list that says of each frame whether it was an echo."""
    frames = []

    def paint():
        scheduler.painting()
        frames.append(scheduler.is_echo)

    scheduler.invalidate = lambda: asyncio.get_running_loop().call_soon(paint)
    return frames


async def type_a_letter(scheduler):
    scheduler.key_began()
    scheduler.typed()
    scheduler.key_pressed()
    scheduler.invalidate()
    for _ in range(3):
        await asyncio.sleep(0)


async def test_streamed_text_that_waits_is_painted_right_behind_an_echo():
    frames = painted_by(scheduler := FrameScheduler())
    scheduler.after(0.09)
    await type_a_letter(scheduler)
    assert frames == [True, False]


async def test_typing_does_not_bring_a_distant_frame_forward():
    frames = painted_by(scheduler := FrameScheduler())
    scheduler.after(600)
    await type_a_letter(scheduler)
    scheduler.cancel()
    assert frames == [True]
