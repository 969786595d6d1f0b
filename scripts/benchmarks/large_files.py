"""An ignore file or a settings file at its limit of 1 MB is dealt with in well under a second."""

import time
from collections.abc import AsyncIterator
from pathlib import Path

from agentrepl.core.config.loading import read_settings
from agentrepl.core.fs.ignore_rules import Ignores
from agentrepl.core.runtime.errors import UsageError
from scripts.benchmarks.figures import Figure

_BYTES = 1_000_000
_ENTRIES = 10_000
_IGNORED = "cache_{0}\n*.x{0}\n/out/{0}/\ndocs/{0}/**/*.html\n!keep_{0}.*\nlog_{0}_[0-9].txt\n"
_SETTINGS = {
    "tables": (
        "",
        '[mcp.server{0}]\ncommand = "serve"\nargs = ["--port", "{0}"]\n',
        "comand = 1\n",
    ),
    "rules": ("[permissions]\nallow = [\n", '  "bash(make target{0} *)",\n', "]\nalow = []\n"),
}


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    (scratch / ".gitignore").write_text(_repeated(_IGNORED))
    started = time.process_time()
    ignores = Ignores().entering(str(scratch), [".gitignore"])
    yield Figure("read an ignore file of 1 MB (CPU)", _ms_since(started), under=500)

    names = [f"cache_{10_000 + n}" if n % 10 == 0 else f"module_{n}.py" for n in range(_ENTRIES)]
    started = time.process_time()
    for name in names:
        ignores.hides(f"{scratch}/docs/10007/{name}", name, False)
    yield Figure(f"  judge {_ENTRIES:,} files by it (CPU)", _ms_since(started), under=500)

    for kind, (start, middle, end) in _SETTINGS.items():
        (path := scratch / "config.toml").write_text(start + _repeated(middle) + end)
        started = time.process_time()
        try:
            read_settings(path)
        except UsageError:
            yield Figure(
                f"find a mistake after 1 MB of {kind} (CPU)", _ms_since(started), under=800
            )
        else:
            raise AssertionError("the mistake was not found")


def _repeated(template: str) -> str:
    count = _BYTES // len(template.format(10_000))
    return "".join(template.format(10_000 + number) for number in range(count))


def _ms_since(started: float) -> float:
    return (time.process_time() - started) * 1000
