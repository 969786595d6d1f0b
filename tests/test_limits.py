"""Input past a limit is refused by name, in a process that is short of memory and CPU time."""

import gzip
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from agentrepl.core.events import PromptSent
from agentrepl.store import index
from agentrepl.store.log import Log
from tests.support.media import pdf
from tests.support.mock_api import MockApi, Reply, Use
from tests.support.settings_files import project_file
from tests.support.stored import exchange, path_of, store

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is not enforced elsewhere")

CAPS = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
"""
COMMAND = "from agentrepl.cli import main; exit(main())"
PROMPT = b'{"role": "user", "content": "a"}\n'


@pytest.fixture
def capped(tmp_path):
    def run(*arguments, code=COMMAND, stdin=subprocess.DEVNULL, answers=()):
        api.add(*answers)
        # Each thread would otherwise reserve 64 MB of addresses for an arena of its own.
        more = {"MALLOC_ARENA_MAX": "1", "PYTHONPATH": str(Path(__file__).parents[1])}
        more |= api.environment
        done = subprocess.run(
            [sys.executable, "-c", CAPS + code, *arguments],
            cwd=tmp_path,
            env=os.environ | more,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert "MemoryError" not in done.stdout and "Traceback" not in done.stdout
        return done.returncode, done.stdout

    with MockApi() as api:
        yield run


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * 2_000_000, "over 1 MB"),
        ("a." * 400_000 + "a = 1", "20 levels"),
        (f"permissions.deny = 'read({'[' * 900_000})'", "over 10,000 characters"),
    ],
    ids=["size", "nesting", "a rule"],
)
def test_settings(capped, tmp_path, text, limit):
    project_file(tmp_path, text)
    code, said = capped("policy", "check", "ls")
    assert (code, limit in said) == (2, True)


@pytest.mark.parametrize(("byte", "limit"), [(b"a", "limit of 64 MB"), (b"[\n", "200 levels")])
def test_a_log_that_unpacks_to_gigabytes(capped, tmp_path, byte, limit):
    start = PROMPT if byte == b"a" else b""
    (tmp_path / "log").write_bytes(gzip.compress(start) + gzip.compress(byte * (1 << 20)) * 4000)
    code, said = capped("export", "log")
    assert (code, limit in said) == (2, True)


@pytest.mark.parametrize(
    ("parts", "limit"),
    [
        (lambda: [{"type": "new", "rows": [{}] * 1_000_000}], "over 1,000,000"),
        (lambda: [{"type": "new", "rows": [{}] * 100_000}] * 70, "over 2,500,000"),
        (lambda: [Use("read", f'{{"a":[{"{}," * 9_000_000}0]}}', delta_size=1 << 20)], "over 2,5"),
    ],
    ids=["one event", "many events", "arguments"],
)
def test_a_response_of_millions_of_values(capped, parts, limit):
    less = "resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))\n"
    code, said = capped("-p", "go", code=less + COMMAND, answers=[Reply(*parts())])
    assert (code, limit in said) == (1, True)


def test_a_prompt_takes_no_more_pdfs_than_a_line_of_the_log_can_hold(capped, tmp_path):
    (tmp_path / "0.pdf").write_bytes(pdf(1, padding_bytes=9_000_000))
    for number in range(1, 6):
        os.link(tmp_path / "0.pdf", tmp_path / f"{number}.pdf")
    prompt = "Compare " + " ".join(f"@{number}.pdf" for number in range(6))
    _, said = capped("-p", prompt, answers=[Reply("Alike.")])
    with closing(Log.resume(index.listings()[0].id)) as log:
        assert [each.text for each in log.past.events if type(each) is PromptSent] == [prompt]
    assert "Not attached, as the prompt is full: 3.pdf" in said


def test_an_endless_line_of_stdin(capped):
    with open("/dev/zero") as endless:
        code, said = capped("--plain", stdin=endless)
    assert (code, "over 8 MB" in said) == (2, True)


def test_a_conversation_whose_note_is_too_deep_is_still_listed(capped, tmp_path):
    path_of(store(tmp_path, *exchange("the title"))).with_name("about.json").write_text("[" * 99999)
    code, said = capped("list")
    assert (code, "the title" in said) == (0, True)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (" " * 2_000_000, "over 1 MB"),
        ("[" * 900_000, "20 levels"),
        ("{" + ",".join(f'"a":{{"k{n}":1}}' for n in range(50_000)) + "}", "allow"),
    ],
    ids=["size", "nesting", "a repeated key"],
)
def test_claude_codes_settings(capped, tmp_path, text, said):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text(text)
    assert said in capped("policy", "check", "ls")[1]


def test_a_file_of_tokens(capped):
    code = """
import asyncio, os
from agentrepl.tools.mcp.token_store import TokenStore
store = TokenStore("https://a.example")
store.path.parent.mkdir(parents=True)
store.path.write_text("[" * 99_999)
os.truncate(store.path, 3 << 30)
print(asyncio.run(store.get("key")))
"""
    assert capped(code=code) == (0, "None\n")


def test_commands_ask(capped):
    code = """
from pathlib import Path
from tests.support.judging import judge
doubling = "a=a;" + "a=$a$a;" * 60 + "$a"
for command in "a" * 300_000, "git " + "-c a " * 1500, "a|" * 90_000, "cat <<a " * 20_000, doubling:
    print(judge(Path.cwd(), command, "bypass", deny=["bash(git push *)"]).verdict.value)
"""
    assert capped(code=code) == (0, "ask\n" * 5)


def test_files_and_pages(capped, tmp_path):
    for name, start in (("a.pdf", b"%PDF-1.4\n"), ("a.png", b"\x89PNG\r\n\x1a\n")):
        (tmp_path / name).write_bytes(start)
        os.truncate(tmp_path / name, 3 << 30)
    (tmp_path / ".gitignore").write_text("*a" * 12 + "b")
    (tmp_path / ("a" * 60)).touch()
    code = """
import asyncio, pathlib
from agentrepl.core import calls
from agentrepl.tools.web import text
from tests.support.context import ToolContext
call = ToolContext(pathlib.Path.cwd()).call
for name in "a.pdf", "a.png":
    print(asyncio.run(call("read", file_path=name)).error)
print(asyncio.run(call("glob", pattern="aa*")).text)
try:
    text.page_text(b"<b>" * 3_000_000, "text/html", "", "", lambda: None)
except calls.ToolError as error:
    print(error.result.error)
"""
    assert capped(code=code)[1].splitlines() == [
        *("the PDF is too large", "the image is too large"),
        *("a" * 60, "the page has too many tags"),
    ]
