"""Run real agents behind our screen, against a mock model, and print what works with which.

Each is installed with npm, and then runs with a scratch home and a dummy key, in a network
namespace that has loopback alone. It needs Linux, and Node 22 for Claude. The exit code is 1 if
a step fails.
"""

import argparse
import fcntl
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.other_agents.agents import AGENTS
from scripts.other_agents.visit import Visit

_UNSHARE = "unshare", "--net", "--map-root-user"
_SET_FLAGS, _UP_AND_RUNNING = 0x8914, 0x41


def install(name: str, prefix: Path) -> None:
    package = AGENTS[name].package
    if not (prefix / "lib/node_modules" / package.rpartition("@")[0]).exists():
        options = "--global", "--prefix", str(prefix), "--no-audit", "--no-fund", "--silent"
        subprocess.run(["npm", "install", *options, package], check=True)


def bring_up_loopback() -> None:
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, "this is not a namespace with loopback alone"
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP_AND_RUNNING))


def visit_all(names: list[str], prefix: Path) -> int:
    bring_up_loopback()
    node = Path(shutil.which("node") or "/usr/bin/node").parent
    columns, has_failed = {}, False
    for name in names:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            visit = Visit(name, Path(scratch), f"{prefix}/bin:{node}:/usr/bin:/bin")
            try:
                visit.run()
            except AssertionError as error:
                has_failed = True
                print(f"{name} failed: {error}", file=sys.stderr)
            columns[name] = visit.findings
    print(f"| | {' | '.join(names)} |\n|{'---|' * (len(names) + 1)}")
    for step in dict.fromkeys(step for column in columns.values() for step in column):
        print(f"| {step} | {' | '.join(each.get(step, '') for each in columns.values())} |")
    return int(has_failed)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/agents", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(AGENTS)}; by default all")
    add("--prefix", type=Path, default=Path(".venv-agents"), help="where npm installs them")
    add("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    names, prefix = options.names or list(AGENTS), options.prefix.absolute()
    if unknown := set(names) - AGENTS.keys():
        parser.error(f"no agent is named {min(unknown)}")
    if options.inside:
        return visit_all(names, prefix)
    for name in names:
        install(name, prefix)
    again = sys.executable, "-m", __package__, *sys.argv[1:], "--inside"
    return subprocess.run([*_UNSHARE, *again]).returncode


if __name__ == "__main__":
    sys.exit(main())
