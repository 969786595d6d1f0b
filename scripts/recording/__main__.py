"""Run `agentrepl demo` in a pseudo-terminal, press its keys, and write what it showed."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from scripts.recording.film import Camera, Frame
from scripts.recording.picture import picture
from tests.support.pty import PtyUser, in_terminal
from tests.support.screen import ENTER, ESC

_SIZE = (96, 32)
_TERMINAL = {
    "TERM": "xterm-256color",
    "COLORTERM": "truecolor",
    "COLORFGBG": "15;0",
    "LANG": "C.UTF-8",
}


def perform(user: PtyUser, camera: Camera) -> Frame:
    """Returns the frame that best stands for the whole."""

    def allow(seconds: float) -> None:
        camera.roll("y allow")
        user.see_dialog()
        camera.hold(seconds)
        camera.press("y", does="allow")
        camera.roll_until(lambda: "y allow" not in user.text, "the dialog close")
        camera.hold(0.5)
        camera.say()

    user.see("no such file")  # the first frame is what a reader sees first: start at the stack
    camera.hold(0.5)
    allow(2.2)
    allow(3.2)
    allow(1.0)
    camera.roll("for all the keys")
    camera.hold(1.2)

    camera.press(ESC, "Esc", "browse the calls")
    camera.hold(1.0)
    camera.press("[e", does="previous failure")
    still = camera.hold(2.0)
    for keys, name, does, seconds in (
        ("[e", "", "previous failure", 1.2),
        ("k", "", "up", 0.4),
        ("k", "", "up", 0.4),
        (ENTER, "Enter", "open the row", 2.0),
        (ENTER, "Enter", "fold it back", 0.6),
        ("/", "", "search everything", 0.6),
        *((letter, "/", "search everything", 0.15) for letter in "divmod"),
        (ENTER, "/", "search everything", 1.8),
        ("n", "", "next match", 2.2),
    ):
        camera.press(keys, name, does)
        camera.hold(seconds)
    return still


def main() -> None:
    parser = argparse.ArgumentParser("scripts/record", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=Path("docs/demo.svg"))
    file = parser.parse_args().file
    with tempfile.TemporaryDirectory() as home:
        path = os.environ["PATH"]
        os.environ.clear()
        environment = {**_TERMINAL, "PATH": path, "HOME": home, "TMPDIR": home}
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
