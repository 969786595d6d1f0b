"""A home and a project that are the soak's alone, and a PATH on which nothing can do harm."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

from scripts.soaking import agent
from scripts.soaking.calls import COMMANDS, FILES, source
from tests.support.closed_port import NO_LOCAL_SERVERS
from tests.support.servers import tiny

_PROGRAMS = (
    "bwrap",
    "cat",
    "env",
    "false",
    "git",
    "ls",
    "mkdir",
    "mount",
    "nsenter",
    "rg",
    "seq",
    "sleep",
    "timeout",
    "true",
    "unshare",
)
_SETTINGS = """
[keys.browse]
search = ["#"]

[keys.pane]
search = ["#"]

[keys.review]
save = []
"""
# Keys can edit a command in its dialog, so this runs none but the listed ones. The other two
# patterns are how the sandbox and a preview are entered, and what is inside comes through again.
# A preview's own script has the command last.
_BASH = """#!/bin/sh
for word; do
    case ${{last:-}} in -c | -pc) break ;; esac
    last=$word
done
case $word in *'preamble=$1 command=$2'*) for word; do :; done ;; esac
case $word in
{listed} | 'exec 9<>"$1" && exec "${{@:2}}"' | *'mount=$1 mkdir=$2 scratch=$3'*)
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
        self.fenced, self.agent = root / "fenced.log", root / "agent"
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
        _install(programs)
        for name in FILES:
            _write(self.project / name, source(name))
        if (git := programs / "git").exists():
            for words in (["init", "-q"], ["add", "."]):
                subprocess.run([git, *words], cwd=self.project, env=self.environment, check=True)

    def configure(self, providers: str) -> None:
        parts = _SETTINGS, providers, agent.settings(self.agent), tiny(more="timeout = 1")
        _write(self.home / ".config/agentrepl/config.toml", "\n".join(parts))

    @property
    def last_agent(self) -> str | None:
        """The agent of the conversation that -c resumes: "" for our own, None if there is none."""
        if not (logs := list(self.conversations.glob("*/log.jsonl"))):
            return None
        note = max(logs, key=lambda log: log.stat().st_mtime_ns).with_name("about.json")
        return json.loads(note.read_bytes()).get("agent", "") if note.exists() else ""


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
