"""Run `agentrepl demo` in a pseudo-terminal, press its keys, and write what it showed."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from scripts.recording.film import Camera, Frame
from scripts.recording.picture import picture
from tests.support.pty import PtyUser, in_terminal
from tests.support.screen import ESC

_SIZE = (104, 32)
_TERMINAL = {
    "TERM": "xterm-256color",
    "COLORTERM": "truecolor",
    "COLORFGBG": "15;0",
    "LANG": "C.UTF-8",
}


def perform(user: PtyUser, camera: Camera) -> Frame:
    """Play the demo through a preview, two test tallies and an undo.

    Returns the frame that best stands for the whole.
    """

    def answer(once: str, seconds: float, does: str = "allow") -> None:
        camera.roll(once)
        user.see_dialog(f"y {does}")
        camera.hold(seconds)
        camera.press("y", does=does)
        camera.roll_until(lambda: f"y {does}" not in user.text, "the dialog close")
        camera.hold(0.5)
        camera.say()

    user.see("no such file")  # the first frame is what a reader sees first: start at the stack
    camera.hold(1.0)
    answer("preview: exit 1", 2.0)
    answer("─ Edit File", 3.0)
    answer("would change 1 file", 4.5)
    answer("would change no file", 1.2)
    camera.roll("D review")
    camera.hold(1.5)

    camera.press(ESC, "Esc", "browse the calls")
    camera.hold(1.0)
    camera.press("[e", does="previous failure")
    still = camera.hold(2.5)
    camera.press("]c", does="next change")
    camera.hold(1.2)
    camera.press("u", does="undo this call")
    answer("y undo", 2.2, does="undo")
    camera.roll("undone")
    camera.hold(3.0)
    return still


def main() -> None:
    parser = argparse.ArgumentParser("scripts/record", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=Path("docs/demo.svg"))
    file = parser.parse_args().file
    with tempfile.TemporaryDirectory() as home:
        path = os.environ["PATH"]
        os.environ.clear()
        # The preview shows a traceback, so the project must have a path that says nothing.
        environment = {**_TERMINAL, "PATH": path, "HOME": home, "TMPDIR": "/tmp"}
        with in_terminal("demo", folder=home, environment=environment, size=_SIZE) as user:
            camera = Camera(user)
            still = perform(user, camera)
    svg = picture(camera.frames, still, "agentrepl demo")
    if leaked := [each for each in (Path(home).name, sys.base_prefix) if each in svg]:
        sys.exit(f"The screen showed {leaked[0]}, a path of this machine. Nothing was written.")
    file.write_text(svg, encoding="utf-8")
    seconds = sum(frame.seconds for frame in camera.frames)
    print(f"{file}: {len(camera.frames)} frames, {seconds:.0f} s, {len(svg.encode()) >> 10} KB")


if __name__ == "__main__":
    main()
