"""A home and a project that are the soak's alone, and a PATH on which nothing can do harm."""

import shlex
import shutil
import subprocess
from pathlib import Path

from scripts.soaking.calls import COMMANDS, FILES, source
from tests.support.closed_port import NO_LOCAL_SERVERS

_PROGRAMS = (
    "bwrap",
    "cat",
    "env",
    "false",
    "git",
    "ls",
    "nsenter",
    "rg",
    "seq",
    "sleep",
    "timeout",
    "true",
)
_SETTINGS = """
[api]
context_window = 30000

[keys.browse]
search = ["#"]

[keys.pane]
search = ["#"]

[keys.review]
save = []
"""
# Keys can edit a command in its dialog, so this runs none but the listed ones. The second
# pattern is how the sandbox is entered, and the command inside it comes through here again.
_BASH = """#!/bin/sh
for word; do
    case ${{last:-}} in -c | -pc) break ;; esac
    last=$word
done
case $word in
{listed} | 'exec 9<>"$1" && exec "${{@:2}}"')
    exec {bash} "$@"
esac
echo 'not on the list' >&2
exit 126
"""


class Scratch:
    def __init__(self, root: Path) -> None:
        self.root, self.home, self.project = root, root / "home", root / "project"
        self.conversations = self.home / ".local/share/agentrepl/conversations"
        self.errors = self.home / ".local/state/agentrepl/errors.log"
        self.fenced = root / "fenced.log"
        programs = self.home / "bin"  # below the home, where the sandbox sees it
        self.environment = {
            "EDITOR": "editor",
            "GIT_CONFIG_NOSYSTEM": "1",
            **NO_LOCAL_SERVERS,
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PATH": str(programs),
            "PYTHONPATH": str(Path(__file__).parent / "fence"),
            "PYTHONWARNINGS": "default::ResourceWarning",
            "TERM": "xterm-256color",
            "TMPDIR": str(root / "tmp"),
        }
        (root / "tmp").mkdir()
        _write(self.home / ".config/agentrepl/config.toml", _SETTINGS)
        _install(programs)
        for name in FILES:
            _write(self.project / name, source(name))
        if (git := programs / "git").exists():
            for words in (["init", "-q"], ["add", "."]):
                subprocess.run([git, *words], cwd=self.project, env=self.environment, check=True)


def _install(programs: Path) -> None:
    listed = " | ".join(map(shlex.quote, COMMANDS))
    bash = _BASH.format(listed=listed, bash=shlex.quote(shutil.which("bash") or "/bin/bash"))
    for name, text in {"bash": bash, "editor": "#!/bin/sh\n"}.items():
        _write(programs / name, text)
        (programs / name).chmod(0o700)
    for name in _PROGRAMS:
        if real := shutil.which(name):
            (programs / name).symlink_to(real)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
