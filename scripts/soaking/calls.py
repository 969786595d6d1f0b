"""The calls that the mock asks for, and the files that they work on."""

import json
from collections.abc import Iterator
from random import Random

from tests.support.mock_api import Use

FILES = [*(f"src/part{n}.py" for n in range(6)), "notes.md", "docs/宽 字.md"]
# Each prints before it waits. If agentrepl is killed in the instant between starting one and
# telling its guard, that line finds no reader, which ends the command.
_WAIT = "sleep 0.2; echo begun; "
JOBS = [
    _WAIT + "sleep 600",
    _WAIT + "timeout 600 sleep 600",  # in a process group of its own
    _WAIT + "trap '' TERM HUP; sleep 600",
    "for n in 1 2 3 4 5; do echo tick $n; sleep 0.1; done",
]
AWAITED = "sleep 601"  # which only a timeout or an interrupt ends
ENDLESS = [_WAIT + AWAITED, f"{_WAIT}trap '' TERM; {AWAITED} | cat"]
_QUICK = [
    "ls",
    "ls src",
    "cat notes.md",
    "git status --short",
    "echo failed >&2; exit 3",
    "seq 30000",
    r"printf '\033[31mred\033[0m\r\033]0;title\007宽\377\n'",
    "echo more >> notes.md",
    "seq 40 > numbers.txt",
    _WAIT + "sleep 600 &",
]
_IN_A_TERMINAL = [_WAIT + "cat", _WAIT + r"printf '\033[?1049h\033[5;5HName: '; cat"]
COMMANDS = [
    *JOBS,
    *_IN_A_TERMINAL,
    *ENDLESS,
    *_QUICK,
    "test -w .",
]  # the last one tries the sandbox
_MALFORMED = [
    ("read", '{"file_path": "src/par'),
    ("read", "[1, 2]"),
    ("read", ""),
    ("read", '{"file_path": 7, "limit": "many"}'),
    ("read", '{"file_path": "a\\u0000b"}'),
    ("read", '{"file_path": "notes.md", "offset": -4, "limit": 1e400}'),
    ("edit", '{"file_path": "notes.md", "old_string": null}'),
    ("multi_edit", '{"file_path": "notes.md", "edits": [3, {"old_string": []}]}'),
    ("write", '{"file_path": "src", "content": "\\ud800"}'),
    ("bash", '{"command": ["ls"], "timeout": NaN}'),
    ("bash", '{"command": ""}'),
    ("bash", '{"command": "echo unlisted"}'),
    ("grep", '{"pattern": "(["}'),
    ("glob", '{"pattern": "[", "unknown": {"a": [null]}}'),
    ("todo_write", '{"todos": "all of them"}'),
    ("task", '{"prompt": " ", "description": ""}'),
    ("no_such_tool", '{"text": "\\u001b[2J"}'),
]


def source(name: str) -> str:
    lines = (f"def step{n}():\n    return {n}  # 宽 needle\n\n" for n in range(20))
    return f"# {name}\n# top\n{''.join(lines)}# end\n"


class Calls:
    """Every call has an id of its own, and one that writes puts it in the file."""

    def __init__(self, rng: Random, ids: Iterator[str], jobs: list[str]) -> None:
        self._rng, self._ids, self._jobs = rng, ids, jobs or ["job1"]
        self.malformed = 0

    def some(self, *, may_delegate: bool) -> list[Use]:
        kinds = {
            self._look: 40,
            self._change: 14,
            self._run: 14,
            self._outlast: 1,
            self.job: 1,
            self._mind_job: 4,
            self._converse: 6,
            self._call_server: 5,
            self._plan: 3,
            self._delegate: 2 * may_delegate,
            self._malform: 8,
        }
        count = self._rng.choice((1, 2, 3, 4, 6, 10))
        chosen = self._rng.choices(list(kinds), list(kinds.values()), k=count)
        return [use for kind in chosen for use in kind()]

    def job(self) -> list[Use]:
        return [self._use("bash", command=self._rng.choice(JOBS), run_in_background=True)]

    def terminal(self) -> list[Use]:
        return [self._use("bash", command=self._rng.choice(_IN_A_TERMINAL), tty=True)]

    def endless(self) -> list[Use]:
        return [self._use("bash", command=self._rng.choice(ENDLESS), timeout=600_000)]

    def _use(self, name: str, call_id: str = "", **arguments: object) -> Use:
        return Use(name, json.dumps(arguments), id=call_id or next(self._ids), delta_size=48)

    def _look(self) -> list[Use]:
        pick = self._rng.choice
        name, arguments = pick(
            [
                ("read", {"file_path": pick([*FILES, "missing.py"]), "limit": pick((5, 40))}),
                ("grep", {"pattern": pick(("step1\\b", "return 7", "宽$", "absent"))}),
                ("glob", {"pattern": pick(("**/*.py", "*.md", "new/*"))}),
                ("list_dir", {"path": pick((".", "src", "missing"))}),
            ]
        )
        return [self._use(name, **arguments)]

    def _change(self) -> list[Use]:
        path, kind = self._rng.choice(FILES), self._rng.randrange(4)
        reading, call_id = self._use("read", file_path=path, limit=3), next(self._ids)
        top = {"old_string": "# top\n", "new_string": f"# top\n# {call_id}\n"}
        end = {"old_string": "# end\n", "new_string": f"# {call_id}\n# end\n"}
        if kind == 0:
            return [reading, self._use("edit", call_id, file_path=path, **top)]
        if kind == 1:
            return [reading, self._use("multi_edit", call_id, file_path=path, edits=[top, end])]
        path = path if kind == 2 else f"new/{self._rng.randrange(40)}.py"
        return [reading, self._use("write", call_id, file_path=path, content=source(call_id))]

    def _run(self) -> list[Use]:
        return [self._use("bash", command=self._rng.choice(_QUICK))]

    def _outlast(self) -> list[Use]:
        timeout = self._rng.choice((1, 100, 400))
        return [self._use("bash", command=self._rng.choice(ENDLESS), timeout=timeout)]

    def _mind_job(self) -> list[Use]:
        name = self._rng.choice(("bash_output", "bash_kill"))
        return [self._use(name, id=self._rng.choice([*self._jobs[-4:], "job1"]))]

    def _converse(self) -> list[Use]:
        """Start a job in a terminal, or type into some job. Only `cat` reads what is typed."""
        pick = self._rng.choice
        if self._rng.random() < 0.3:
            return self.terminal()
        text = pick(("hello\n", "宽\x1b[A", "\x03", "\x04", "more\n" * 300))
        return [self._use("bash_input", id=job, text=text) for job in self._jobs[-2:]]

    def _call_server(self) -> list[Use]:
        [name] = self._rng.choices(("echo", "fail", "grow", "hang", "die"), (20, 4, 1, 1, 1))
        return [self._use(f"mcp__tiny__{name}", word="宽")]

    def _plan(self) -> list[Use]:
        states = self._rng.choices(
            ("pending", "in_progress", "completed"), k=self._rng.randrange(6)
        )
        todos = [
            {"content": f"Do {each}", "status": each, "activeForm": "Doing"} for each in states
        ]
        return [self._use("todo_write", todos=todos)]

    def _delegate(self) -> list[Use]:
        call_id = next(self._ids)
        return [self._use("task", call_id, description="Look around", prompt=f"For {call_id}")]

    def _malform(self) -> list[Use]:
        self.malformed += 1
        return [Use(*self._rng.choice(_MALFORMED), id=next(self._ids))]
