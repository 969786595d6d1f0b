"""The installed command on a real terminal, against the mock of the API."""

import os
import re
import signal
import sys
from contextlib import contextmanager

import pytest

from agentrepl.core.events import CallFinished, PromptSent, ResponseFinished
from agentrepl.store import index
from tests.support.mock_api import Gate, MockApi, Reply, Text, Use
from tests.support.pty import COMMAND, in_terminal
from tests.support.screen import CTRL_C, ENTER, ESC
from tests.support.stored import contents_of, exchange, store
from tests.support.warm import patched

CTRL_D, CTRL_G, CTRL_Z = "\x04", "\x07", "\x1a"
HAS_KITTY_KEYS = "\x1b[?0u"
BEFORE, AFTER = "# the first line\nspeed = 1\n", "# the first line\nspeed = 2\n"


@contextmanager
def talking(folder, *answers, **options):
    with (
        MockApi(*answers) as api,
        in_terminal(folder=folder, environment=api.environment, **options) as user,
    ):
        user.see("❯")
        yield user


def after(code):
    """The command, in an interpreter that runs some code first."""
    return sys.executable, "-c", f"{code}\nfrom agentrepl.cli import main\nexit(main())"


def logged(kind):
    """From the one log there is, which must be whole."""
    (listing,) = index.listings()
    contents = contents_of(listing.path.read_bytes())
    assert (contents.damaged, contents.is_torn) == (0, False)
    return [event for event in contents.events if isinstance(event, kind)]


@contextmanager
def asked_to_edit(folder):
    (folder / "a.py").write_text(BEFORE)
    gate = Gate()
    edit = {"file_path": "a.py", "old_string": "1", "new_string": "2"}
    with talking(
        folder,
        Reply(Text("I will look ", gate, "at the file."), Use("read", {"file_path": "a.py"})),
        Reply(Use("edit", edit)),
        Reply("It is faster now."),
    ) as user:
        user.send("make it faster", ENTER)
        user.see("I will look")
        gate.open()
        user.see_dialog()
        assert "+ speed = 2" in user.text
        assert (folder / "a.py").read_text() == BEFORE
        yield user


def test_an_allowed_edit_changes_the_file_and_its_rows_can_be_opened(tmp_path):
    with asked_to_edit(tmp_path) as user:
        user.send("y")
        user.see("It is faster now.")
        assert (tmp_path / "a.py").read_text() == AFTER
        assert user.text.count("# the first line") == 1
        user.send(ESC)
        user.see("BROWSE")
        user.send("k", ENTER)
        user.see("▌     2  speed = 1")
        assert "▌ ✓ Read File" in user.text
        assert user.text.count("# the first line") == 2


def test_a_refused_edit_leaves_the_file_untouched(tmp_path):
    with asked_to_edit(tmp_path) as user:
        user.send("n")
        user.see("refused")
        user.send("/quit", ENTER)
        assert user.exit_code() == 0
    assert (tmp_path / "a.py").read_text() == BEFORE


def test_quitting_leaves_the_last_exchange_behind(tmp_path):
    with talking(tmp_path, Reply("Answer one."), Reply("Answer two.")) as user:
        for word in ("one", "two"):
            user.send(f"question {word}", ENTER)
            user.see(f"Answer {word}.")
            user.see_no("interrupt")
        user.send(CTRL_D, CTRL_D)
        assert user.exit_code() == 0
        left, _ = user.text.split("agentrepl: To resume: ")
        assert left.split() == ["❯", "question", "two", "Answer", "two."]
        assert user.is_restored
    assert [each.text for each in logged(PromptSent)] == ["question one", "question two"]


@pytest.mark.parametrize("keys", [CTRL_C * 2, "/quit" + ENTER])
def test_quitting_restores_the_terminal(tmp_path, keys):
    with talking(tmp_path) as user:
        user.send(HAS_KITTY_KEYS)
        user.until(lambda: b"\x1b[>5u" in user.written)
        assert not user.is_restored
        user.send(keys)
        assert user.exit_code() == 0
        assert user.is_restored


@contextmanager
def running_a_command(folder):
    command = "echo $$ > pid; echo begun-$((1+1)); exec sleep 100"
    answer = Reply(Use("bash", {"command": command}))
    with talking(folder, answer, command=(COMMAND, "--mode", "bypass")) as user:
        user.send("go", ENTER)
        user.see("begun-2")
        yield user
    with pytest.raises(ProcessLookupError):
        os.kill(int((folder / "pid").read_text()), 0)
    assert [each.result.output for each in logged(CallFinished)] == ["begun-2\n"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_a_signal_ends_the_command_and_restores_the_terminal(tmp_path, number):
    with running_a_command(tmp_path) as user:
        user.process.send_signal(number)
        assert user.exit_code() == 128 + number
        assert user.is_restored
        assert "begun-2" in user.text


def test_closing_the_window_ends_the_command_without_a_crash(tmp_path):
    with running_a_command(tmp_path) as user:
        user.hang_up()
        assert user.exit_code() == 128 + signal.SIGHUP


@pytest.mark.parametrize("method", ["draw", "clear"], ids=["in a frame", "in a key"])
def test_a_crash_restores_the_terminal_and_says_so_in_a_line(tmp_path, method):
    fault = f"""
from agentrepl.ui.screen.prompt.draft import Draft
sound = Draft.{method}
Draft.{method} = lambda self, *more: sound(self, *more) if self.is_empty else 1 / 0
"""
    with talking(tmp_path, Reply("Noted."), command=(*patched(fault), "earlier")) as user:
        user.see("Noted.")
        user.see_no("interrupt")
        user.send("half a thought")
        if method == "clear":
            user.send(ENTER)
        assert user.exit_code() == 1
        assert user.is_restored
        assert "Internal error (ZeroDivisionError" in user.text
        assert "Traceback" not in user.text
        assert "half a thought" in user.text
    assert logged(ResponseFinished)[0].text == "Noted."


def test_ctrl_z_hands_the_terminal_to_the_shell_and_fg_brings_the_draft_back(tmp_path):
    script = f"set -m; '{COMMAND}'; echo in the shell; read; fg"
    with talking(tmp_path, command=("bash", "--norc", "-c", script)) as user:
        user.send(HAS_KITTY_KEYS, "half a thought")
        user.see("half a thought")
        user.send(CTRL_Z)
        user.see("in the shell")
        assert user.is_restored
        user.send("\n")
        user.see("half a thought")
        user.send(" more")
        user.see("❯ half a thought more")
        user.send(CTRL_C * 3)
        assert user.exit_code() == 0
        assert user.is_restored


@contextmanager
def choosing(folder, command=(COMMAND, "-r")):
    store(folder, *exchange("the first", "First answer."))
    with (
        MockApi() as api,
        in_terminal(folder=folder, environment=api.environment, command=command) as user,
    ):
        user.see("First answer.")
        yield user


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_a_signal_ends_the_list_of_conversations_and_restores_the_terminal(tmp_path, number):
    with choosing(tmp_path) as user:
        user.process.send_signal(number)
        assert user.exit_code() == 128 + number
        assert user.is_restored


def test_a_crash_in_the_list_of_conversations_is_reported(tmp_path):
    fault = (
        "from agentrepl.ui.screen.standalone.picker import Picker\n"
        "Picker._accept = lambda *_: 1 / 0"
    )
    with choosing(tmp_path, (*patched(fault), "-r")) as user:
        user.send(ENTER)
        assert user.exit_code() == 1
        assert user.is_restored
        assert "Internal error (ZeroDivisionError" in user.text


def test_ctrl_z_suspends_the_list_of_conversations(tmp_path):
    script = f"set -m; '{COMMAND}' -r; echo in the shell; read; fg"
    with choosing(tmp_path, ("bash", "--norc", "-c", script)) as user:
        user.send(CTRL_Z)
        user.see("in the shell")
        assert user.is_restored
        user.send("\n")
        user.see("type to search")
        user.send(ESC)
        assert user.exit_code() == 0
        assert user.is_restored


@pytest.mark.parametrize("has_shell", [True, False])
def test_ctrl_z_suspends_the_plain_layout_only_under_a_shell(tmp_path, has_shell):
    script = f"set -m; '{COMMAND}' --plain; echo in the shell; read; fg"
    command = ("bash", "--norc", "-c", script) if has_shell else (COMMAND, "--plain")
    with (
        MockApi(Reply("Still here.")) as api,
        in_terminal(folder=tmp_path, environment=api.environment, command=command) as user,
    ):
        user.see("Ready.")
        user.send(CTRL_Z)
        if has_shell:
            user.see("in the shell")
            assert user.is_restored
            user.send("\n")
        user.send("go\n")
        user.see("Still here.")
        user.until(lambda: not user.is_restored)


def test_the_editor_has_the_terminal_to_itself_while_an_answer_arrives(tmp_path):
    gate, script = Gate(), tmp_path / "an editor"
    script.write_text('echo "$1 editor"; read line; printf " $line" >> "$2"')
    editor = {"EDITOR": f"sh '{script}' line"}
    with (
        MockApi(Reply(Text("It begins ", gate, "and it ends."))) as api,
        in_terminal("go", folder=tmp_path, environment=api.environment | editor) as user,
    ):
        user.see("It begins")
        user.send(HAS_KITTY_KEYS, "half a thought", CTRL_G)
        user.until(lambda: user.written.endswith(b"line editor\r\n"), "the editor")
        assert user.is_restored
        handed_over = len(user.written)
        gate.open()
        user.until(lambda: b"turn_ended" in index.listings()[0].path.read_bytes(), "the end")
        user.send("and more\n")
        user.see("❯ half a thought and more")
        user.see("It begins and it ends.")
        assert user.written[handed_over:].startswith(b"and more\r\n")
        assert not user.is_restored


def test_no_command_takes_the_users_keys_or_drives_the_terminal(tmp_path):
    commands = (
        r"printf '1%%\r50%%\r100%%\n\033[2J\033[?1049l\033]0;taken\007\033[31mre''d\033[0m\n'",
        "cat; read -p 'ok? ' x; read -s x </dev/tty; stty -g </dev/tty; seq 5000000000",
    )
    replies = [Reply(Use("bash", {"command": command})) for command in commands]
    with talking(tmp_path, *replies, command=(COMMAND, "--mode", "bypass")) as user:
        user.send("go", ENTER, "typed ahead")
        user.until(lambda: any(re.fullmatch(r" +\d{5,}.*", line) for line in user.lines), "a flood")
        user.send(" and meanwhile")
        user.see("❯ typed ahead and meanwhile")
        user.send(CTRL_C)
        user.see("Interrupted.")
        shown = [line.strip() for line in user.lines]
        assert shown[shown.index("red") - 1] == "100%" and "50%" not in shown
        assert not re.search(rb"\x1b(\[2J|\[\?1049l|\]0;taken)", user.written)
        user.send(CTRL_C * 3)
        assert user.exit_code() == 0
        assert user.is_restored
    assert logged(CallFinished)[1].result.text.count("/dev/tty: ") == 2


def test_a_prompt_is_typed_and_answered_before_the_sdk_is_imported(tmp_path):
    held_import = """
import os, sys, time
def hold(event, arguments):
    while event == "import" and arguments[0].startswith("anthropic") and not os.path.exists("go"):
        open("held", "w").close()
        time.sleep(0.01)
sys.addaudithook(hold)
"""
    with talking(tmp_path, Reply("Here I am."), command=after(held_import)) as user:
        user.until((tmp_path / "held").exists)
        user.send("hello")
        user.see("❯ hello")
        user.send(ENTER)
        user.see("Here I am.")
        (tmp_path / "go").touch()


def test_the_screen_follows_the_size_of_the_window(tmp_path):
    with talking(tmp_path) as user:
        for width, height in [(40, 10), (120, 40)]:
            user.resize(width, height)
            user.until(lambda rule="─" * width: user.lines[-3] == rule)


LIKE_MACOS = """
import errno, os, resource, selectors, sys
class Kqueue(selectors.DefaultSelector):
    def register(self, file, *rest):
        if isinstance(file, int) and os.isatty(file):
            raise OSError(errno.EINVAL, "as for /dev/tty")
        return super().register(file, *rest)
selectors.DefaultSelector = Kqueue
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
"""


def test_a_terminal_that_the_usual_selector_refuses_still_works(tmp_path):
    answers = Reply(Use("bash", {"command": "echo $((6 * 7))x"})), Reply("All done.")
    with talking(tmp_path, *answers, command=(*after(LIKE_MACOS), "--mode", "bypass")) as user:
        user.send("go", ENTER)
        user.see("All done.")
        assert "42x" in user.text
