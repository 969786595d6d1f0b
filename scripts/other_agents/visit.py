"""One user's visit to one agent, in a terminal, judged by the screen, the log and the files."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scripts.other_agents.agents import AGENTS
from scripts.other_agents.model import MockModel
from tests.support.pty import COMMAND, PtyUser

ENTER, CONTROL_C, CONTROL_U = "\r", "\x03", "\x15"
_SLOW = "touch began; sleep 987; touch late"


class Visit:
    """Takes the steps in order, and notes in `findings` how each went. A failure ends it."""

    def __init__(self, name: str, scratch: Path, path: str) -> None:
        self.findings: dict[str, str] = {}
        self._name = name
        home, project = self._home, self._project = scratch / "home", scratch / "project"
        home.mkdir()
        subprocess.run(["git", "init", "-q", project], check=True)
        for file, text in (("app.py", "x = 1\n"), ("old.txt", "old\n"), ("keep.txt", "keep\n")):
            (project / file).write_text(text)
        agent, app = AGENTS[name], str(project / "app.py")
        self._model = MockModel(
            {
                "unheld": [agent.run("rm keep.txt")],
                "read": [agent.read(app)],
                "edit": [agent.edit(app, "x = 1", "x = 2")],
                "fail": [agent.run("echo made > made.txt; sleep 0.2; echo broke$((1+1)); exit 3")],
                "remove": [agent.run("rm old.txt")],
                "refuse": [agent.run("rm keep.txt")],
                "denied": [agent.run("rm -f keep.txt")],
                "reason": [agent.run("rm keep.txt")],
                "revise": [agent.run("touch theirs")],
                "slow": [agent.run(_SLOW)],
            }
        )
        self._environment = {
            "PATH": path,
            "HOME": str(home),
            "TMPDIR": str(scratch),
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            **agent.configure(home, project, self._model.url),
        }

    def run(self) -> None:
        with self._model:
            with self._screen("--with", self._name):
                if self._name == "codex":
                    self._before_trust()
                self._read()
                self._edit()
                self._fail()
                self._remove_and_undo()
                self._refuse()
                if self._name == "opencode":
                    self._own_denial()
                self._interrupt()
            with self._screen("-c"):
                self._resume()

    def _before_trust(self) -> None:
        self._user.see("/trust-hook")
        self._step("unheld")
        self._user.see("not held")
        self._undo("keep.txt")
        self._send("/trust-hook")
        self._user.see("now waits for agentrepl")
        self.findings["before `/trust-hook`"] = "marked; undo of the turn"

    def _read(self) -> None:
        result = self._step("read")
        assert result["status"] == "succeeded", result
        self.findings["a read"] = "yes" if "x = 1" in result["text"] else "without its text"

    def _edit(self) -> None:
        self._ask("edit", "x = 2")
        assert self._text("app.py") == "x = 1\n", "it wrote before the answer"
        [change] = self._answer("y")["facts"]["changes"]
        assert change["hunks"][0]["lines"] == ["-x = 1", "+x = 2"], change
        self.findings["an edit waits, and has its diff"] = "yes"

    def _fail(self) -> None:
        self._ask("fail", "exit 3")
        result = self._answer("y")
        assert [each["path"] for each in result["facts"]["changes"]] == ["made.txt"], result
        self._user.see("broke2")
        is_known = (result["status"], result["facts"].get("exit_code")) == ("failed", 3)
        if not is_known:
            self._user.see("exit code not reported")
        self.findings["a failing command"] = "yes" if is_known else "without its exit code"

    def _remove_and_undo(self) -> None:
        self._ask("remove", "rm old.txt")
        self._answer("y")
        assert self._text("old.txt") is None, "the rm did not run"
        self.findings["an `rm` waits"] = "yes"
        self._undo("old.txt")
        self._step("told")
        assert "old.txt (created)" in self._model.histories[-1], "the model was not told"
        self.findings["undo of the `rm`, told to the model"] = "yes"

    def _refuse(self) -> None:
        user = self._user
        self._ask("refuse", "rm keep.txt")
        has_keys = "r reason" in user.text and "e edit" in user.text
        result = self._answer("n")
        assert result["error"] == "refused" and self._text("keep.txt"), result
        self.findings["a refusal"] = "yes"
        if has_keys:
            self._ask("reason", "rm keep.txt")
            user.send("r")
            user.see("Tell the model why")
            self._answer("it is precious", ENTER)
            assert "it is precious" in self._model.histories[-1] and self._text("keep.txt")
            self._ask("revise", "touch theirs")
            user.send("e")
            user.see("Edit the command")
            user.send(CONTROL_U, "touch mine", ENTER)
            user.see_no("Edit the command")
            user.see_dialog()
            self._answer("y")
            assert (self._text("mine"), self._text("theirs")) == ("", None), "the old one ran"
            assert "The user edited your command" in self._model.histories[-1], "it was not told"
        self.findings["`r` and `e` in the dialog"] = "yes" if has_keys else "not offered"

    def _own_denial(self) -> None:
        result = self._step("denied")
        assert result["status"] == "failed" and self._text("keep.txt"), result
        self.findings["its own `deny` rule"] = "holds"

    def _interrupt(self) -> None:
        self._ask("slow", _SLOW)
        self._user.send("y")
        self._user.until(self._is_sleeping, "the command start")
        result = self._answer(CONTROL_C)
        assert result["status"] == "cancelled", result
        assert [each["path"] for each in result["facts"]["changes"]] == ["began"], result
        self._user.until(lambda: not self._is_sleeping(), "the command end")
        self.findings["Ctrl-C stops a command"] = "yes"

    def _resume(self) -> None:
        self._user.see("Interrupted")
        self._step("again")
        assert "[step remove]" in self._model.histories[-1], "the model has lost the past"
        assert self._model.histories[-1].count("[step remove]") == 1, "it has the past twice"
        assert not any("between turns" in each["text"] for each in self._events("noticed"))
        is_own = len(self._events("agent_attached")) == 1
        self._ask("refuse", "rm keep.txt")
        self._answer("n")
        self.findings["resume"] = "yes" if is_own else "from a recap"

    def _step(self, step: str) -> dict:
        self._send(f"[step {step}]")
        return self._answer()

    def _ask(self, step: str, shown: str) -> None:
        self._send(f"[step {step}]")
        self._user.see_dialog()
        self._user.see(shown)

    def _send(self, prompt: str) -> None:
        self._user.until(self._is_idle, "the turn end")
        self._turns = len(self._events("turn_ended"))
        self._user.send(prompt)
        self._user.see(f"❯ {prompt}")
        self._user.send(ENTER)

    def _answer(self, *keys: str) -> dict:
        """Press the keys, wait for the turn's end, and return the result of the last call."""
        self._user.send(*keys)
        self._user.until(lambda: len(self._events("turn_ended")) > self._turns, "the turn end")
        assert not self._events("turn_ended")[-1].get("error"), "the turn failed"
        return self._events("call_finished")[-1]["result"]

    def _undo(self, file: str) -> None:
        user = self._user
        user.send("/undo", ENTER)
        user.see_dialog("y undo")
        user.send("y")
        user.until(lambda: self._text(file), f"{file} come back")
        user.see("undone")

    def _is_idle(self) -> bool:
        return len(self._events("prompt_sent")) == len(self._events("turn_ended"))

    def _is_sleeping(self) -> bool:
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_here = (process / "cwd").samefile(self._project)
                if is_here and (process / "cmdline").read_bytes() == b"sleep\x00987\x00":
                    return True
        return False

    def _text(self, file: str) -> str | None:
        path = self._project / file
        return path.read_text() if path.exists() else None

    def _events(self, kind: str) -> list[dict]:
        logs = self._home.glob(".local/share/agentrepl/conversations/*/log.jsonl")
        lines = [line for log in logs for line in log.read_bytes().split(b"\n")[:-1]]
        return [event for event in map(json.loads, lines) if event["type"] == kind]

    @contextmanager
    def _screen(self, *arguments: str) -> Iterator[None]:
        command = [COMMAND, *arguments]
        user = self._user = PtyUser(command, self._project, self._environment, (110, 50), False)
        try:
            if self._name == "claude" and "--with" in arguments:  # its allow rules stay its own
                user.see_dialog("y trust")
                user.send("d")
            user.see("❯")
            yield
            user.send("/quit", ENTER)
            assert user.exit_code() == 0, "it did not quit cleanly"
        except AssertionError as error:
            if not str(error).startswith("never saw"):
                error.args = (f"{error}\n{user.text}",)
            raise
        finally:
            user.close()
