"""Random keys. With no `!` they form no shell command, and with no `/`, `.` or `~` no path."""

import string
from random import Random

ESC, ENTER, TAB, CTRL_C = "\x1b", "\r", "\t", "\x03"
_LETTERS = [*string.ascii_letters, *"0123456789 #:?>@[]{}é宽👩"]
_ACTIONS = [
    *"jkjkJKJKGoopyYcevVnNuuUDRwrsthliqaA? ",
    *("gg", "zM", "zR", "zi", "]e", "[e", "]c", "[c", "{", "}", "3j", "gt", "12G", ">"),
    *("G[cu", "G[cu", "G[cu\x12", "DJu"),
    *("#needle\r", "#re", "ffailed\r", "fchanged\r", "@sr\t", "@"),
    *(ENTER, ENTER, ENTER, TAB, TAB, "\x7f"),
]
_CONTROLS = [
    *(chr(ord(letter) & 0x1F) for letter in "abdefgjklnprtuwyz_"),
    *(f"\x1b[{final}" for final in ("A", "B", "C", "D", "H", "F", "Z", "3~", "5~", "6~", "13;5u")),
    *("\x1b\r", "\x1bb", "\x1bd", "\x1b1", "\x1b2", "\x1b3"),
]
COMMANDS = {
    **dict.fromkeys(("undo", "compact"), 5),
    **dict.fromkeys(("redo", "diff", "jobs 1", "jobs stop 1", "rewind", "resume", "clear"), 2),
    **dict.fromkeys(("context", "cost", "stats", "audit", "permissions", "help", "accept"), 1),
    **dict.fromkeys(("status", "mcp", "jobs type 2", "close"), 1),
    **dict.fromkeys(("export html", "theme light", "effort low", "rename Soaked", "model"), 1),
}


def burst(rng: Random, width: int, height: int) -> list[str]:
    """Each string is for one write. Half of the bursts begin by browsing."""

    def word() -> str:
        return "".join(rng.choices(_LETTERS, k=rng.randint(1, 6)))

    def mouse() -> str:
        button = rng.choice((0, 0, 32, 64, 65))
        place = f"{rng.randint(1, width)};{rng.randint(1, height)}"
        return f"\x1b[<{button};{place}{'M' if button else rng.choice('Mm')}"

    def paste() -> str:
        return f"\x1b[200~{chr(10).join(word() for _ in range(rng.choice((1, 3, 30))))}\x1b[201~"

    kinds = {
        lambda: rng.choice(_ACTIONS): 60,
        lambda: rng.choice(_CONTROLS): 18,
        lambda: ESC: 4,
        word: 6,
        mouse: 8,
        paste: 2,
    }
    chosen = rng.choices(list(kinds), list(kinds.values()), k=rng.randint(1, 14))
    return [ESC] * rng.randrange(2) + [kind() for kind in chosen]


def size(rng: Random) -> tuple[int, int]:
    if rng.random() < 0.15:
        return rng.randint(1, 40), rng.randint(1, 10)
    return rng.randint(40, 160), rng.randint(10, 50)
