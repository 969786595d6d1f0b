"""Installs a wheel, an sdist and a git URL with pip, pipx and uv, and runs the demo of each."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.pty import in_terminal

ROOT = Path(__file__).resolve().parent.parent


def run(*command, **variables):
    done = subprocess.run(
        command, env={**os.environ, **variables}, capture_output=True, text=True, cwd=ROOT.parent
    )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")


def with_pip(_tools, source, place):
    run(sys.executable, "-m", "venv", place)
    run(place / "bin/pip", "install", source)


def with_pipx(tools, source, place):
    folders = {"PIPX_HOME": place, "PIPX_BIN_DIR": place / "bin", "PIPX_MAN_DIR": place / "man"}
    run(tools / "pipx", "install", source, **folders)


def with_uv(tools, source, place):
    folders = {"UV_TOOL_DIR": place / "tools", "UV_TOOL_BIN_DIR": place / "bin"}
    run(tools / "uv", "tool", "install", "--python", sys.executable, source, **folders)


def run_demo(command, home):
    """To its last answer, allowing all that it asks. Nothing of our own environment goes along."""
    home.mkdir()
    bare = "env", "-i", f"HOME={home}", "PATH=/usr/bin:/bin", "TERM=xterm-256color", "LANG=C.UTF-8"
    with in_terminal("demo", command=(*bare, command), folder=home, size=(120, 40)) as user:
        while True:
            user.until(lambda: "y allow" in user.text or "Fixed, and" in user.text)
            if "y allow" not in user.text:
                break
            user.see_dialog()
            user.send("y")
            user.see_no("y allow")
        user.see("[3334, 3333, 3333]")
        user.send("/quit\r")
        if code := user.exit_code():
            sys.exit(f"{command} ended with {code}:\n{user.text}")


def main():
    argparse.ArgumentParser(prog="scripts/installs", description=__doc__).parse_args()
    with tempfile.TemporaryDirectory(prefix="agentrepl-installs-") as name:
        scratch = Path(name)
        tools = scratch / "tools/bin"
        run(sys.executable, "-m", "venv", tools.parent)
        run(tools / "pip", "install", "build", "pipx", "uv")
        run(tools / "python", "-m", "build", "--outdir", scratch, ROOT)
        sources = {
            "wheel": next(scratch.glob("*.whl")),
            "sdist": next(scratch.glob("*.tar.gz")),
            "git": f"git+{ROOT.as_uri()}",
        }
        for installer, install in {"pip": with_pip, "pipx": with_pipx, "uv": with_uv}.items():
            for kind, source in sources.items():
                place = scratch / f"{installer}-{kind}"
                install(tools, source, place)
                run_demo(str(place / "bin/agentrepl"), place / "home")
                print(f"ok  {installer}, {kind}", flush=True)


if __name__ == "__main__":
    main()
