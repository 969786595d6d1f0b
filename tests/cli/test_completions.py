"""Tab in the real shells, with the script that the installed command prints."""

import shutil
import subprocess

import pytest

from tests.support.pty import COMMAND, in_terminal

# What is typed before Tab, and the arguments that the command then gets.
CASES = {
    "doc": "doctor",
    "--vers": "--version",
    "--mode by": "--mode,bypass",
    "--mode=by": "--mode=bypass",
    "-p --completions fi": "-p,--completions,fish",
    "policy ch": "policy,check",
    "policy check --mode pl": "policy,check,--mode,plan",
    "view --fo": "view,--follow",
    "view a": "view,a log.jsonl",
    "export x -o a": "export,x,-o,a log.jsonl",
    "export --format ht": "export,--format,html",
    "fix doc": "fix,doc",
    "--model a": "--model,a",
    "list --fol": "list,--fol",
}
STUB = 'agentrepl() { local IFS=,; echo "got<$*>"; }'
ZSH = "autoload compinit; compinit -u -D"


def script(shell, folder, name="script"):
    (folder / "a log.jsonl").touch()
    (folder / name).write_bytes(subprocess.check_output([COMMAND, "--completions", shell]))


@pytest.mark.parametrize(
    ("shell", "name", "loading"),
    [
        (("bash", "--norc"), "script", ". ./script"),
        (("zsh", "-f"), "script", f"{ZSH}; . ./script"),
        (("zsh", "-f"), "_agentrepl", f"fpath=($PWD $fpath); {ZSH}"),
    ],
)
def test_tab_completes_in_bash_and_zsh(tmp_path, shell, name, loading):
    if not shutil.which(shell[0]):
        pytest.skip(f"needs {shell[0]}")
    script(shell[0], tmp_path, name)
    with in_terminal(folder=tmp_path, command=shell, size=(120, 60)) as user:
        user.send(f"PS1='> '; {STUB}; {loading}; echo ready$?\r")
        user.see("ready0")
        for typed, got in CASES.items():
            user.until(lambda: user.lines[user.screen.cursor.y] == ">", "the prompt")
            user.send(f"agentrepl {typed}\t\r")
            user.see(f"got<{got}>")


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
def test_fish_offers_the_same(tmp_path):
    script("fish", tmp_path)
    code = "source script; for line in $argv; complete -C $line; echo /; end"
    argv = ["fish", "--no-config", "-c", code, *(f"agentrepl {typed}" for typed in CASES)]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr == ""
    for (typed, got), offers in zip(CASES.items(), done.stdout.split("/\n")[:-1], strict=True):
        wanted = [word for word in got.split(",")[-1:] if word != typed.split()[-1]]
        assert [line.split("\t")[0] for line in offers.splitlines()][:1] == wanted, typed


def test_another_shell_is_told_the_choices():
    done = subprocess.run([COMMAND, "--completions", "csh"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "fish" in done.stderr.splitlines()[-1]
