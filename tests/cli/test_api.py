import asyncio
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import agentrepl
from agentrepl.core.config.loading import user_file
from tests.support.api_fixtures import api
from tests.support.mock_api import HttpError, Reply, Use
from tests.support.settings_files import examples, save

__all__ = ["api"]

EXAMPLES = [*examples("scripting.md", "python"), *examples("formatters.md", "python")]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def example(tmp_path, capsys):
    def run(number):
        save(tmp_path / "example.py", EXAMPLES[number])
        runpy.run_path("example.py")
        return capsys.readouterr().out.splitlines()

    return run


def calls(events):
    return [event for event in events if event.type == "call"]


def add(first: int, json: list[float] | None = None) -> dict[str, float]:
    """Add numbers."""
    return {"sum": first + sum(json or [])}


def test_the_example_of_a_script(api, example):
    api.add(Reply(Use("list_dir", {"path": "."}), Use("bash", {"command": "make"})), Reply("No."))
    assert example(0) == ["list_dir succeeded", "bash blocked", "No."]


def test_the_example_of_a_tool(api, example):
    shop = {"service": "shop"}
    api.add(Reply(Use("deploy", shop), Use("deploy", {**shop, "stage": "production"})), Reply("Ok"))
    first, second, _ = example(1)
    assert (first, second.split()[0]) == ("succeeded shop runs on staging", "cancelled")
    offered = api.requests[0]["tools"][-1]
    assert offered["description"] == "Deploy a service, and say where it now runs."
    assert offered["input_schema"]["required"] == ["service"]
    assert offered["input_schema"]["properties"]["stage"]["enum"] == ["staging", "production"]


def test_the_example_of_a_log(example, tmp_path, monkeypatch):
    use = {"type": "tool_use", "id": "a", "name": "read", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "gone", "is_error": True}
    turns = [("user", "hi"), ("assistant", [use]), ("user", [result])]
    save(tmp_path / "log", json.dumps([{"role": role, "content": said} for role, said in turns]))
    monkeypatch.setattr(sys, "argv", ["example.py", "log"])
    assert example(2) == ["read gone"]
    with pytest.raises(ValueError, match="no such file"):
        agentrepl.load("missing")


def test_the_examples_pass_a_strict_type_check(tmp_path):
    for number, source in enumerate(EXAMPLES):
        save(tmp_path / f"example_{number}.py", source)
    root = Path(agentrepl.__file__).parent.parent
    # No public type comes from these libraries, and reading them would take most of a minute.
    heavy = "anthropic.*,pydantic.*,prompt_toolkit.*,markdown_it.*,pygments.*,tomlkit.*,wcwidth.*"
    save(tmp_path / "mypy.ini", f"[mypy]\n[mypy-{heavy}]\nfollow_imports = skip\n")
    flags = ["--strict", "--follow-imports=silent"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *flags, *map(str, tmp_path.glob("*.py"))],
        env={**os.environ, "MYPYPATH": str(root)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == f"Success: no issues found in {len(EXAMPLES)} source files\n"


def test_importing_the_package_imports_nothing_else():
    code = "import sys; a = set(sys.modules); import agentrepl; print(*set(sys.modules) - a)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"agentrepl\n"


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({}, "blocked"),
        ({"mode": "edits"}, "blocked"),
        ({"mode": "auto"}, "blocked"),
        ({"mode": "bypass"}, "succeeded"),
        ({"allow": ["ad*"]}, "succeeded"),
        ({"allow": ["add(src/**)"]}, "blocked"),
        ({"allow": ["add"], "mode": "plan"}, "blocked"),
        ({"deny": ["add"], "mode": "bypass"}, "blocked"),
        ({"approve": lambda call, reason: asyncio.sleep(0, True)}, "succeeded"),
        ({"approve": lambda call, reason: "no"}, "cancelled"),
        ({"approve": lambda call, reason: 1 / 0}, "failed"),
    ],
)
def test_a_function_runs_only_when_it_is_let(api, options, status):
    api.add(Reply(Use("add", {"first": 1, "json": [2]})), Reply("Ok."))
    *events, result = agentrepl.run("hi", tools=[add], system="Be brief.", **options)
    (call,) = calls(events)
    assert (call.status, result.text) == (status, "Ok.")
    assert (call.output == '{"sum": 3.0}') == (status == "succeeded")


def test_the_users_deny_rules_hold_against_all_that_a_caller_gives(api, tmp_path):
    save(user_file(), '[permissions]\ndeny = ["add", "edit(kept)"]')
    (folder := tmp_path / "other").mkdir()
    writes = [Use("write", {"file_path": name, "content": "x"}) for name in ("kept", "free")]
    api.add(Reply(Use("add", {"first": 1}), *writes), Reply("Ok."))
    everything = {"mode": "bypass", "allow": ["*"], "approve": lambda call, reason: True}
    events = agentrepl.run("hi", cwd=folder, tools=[add], **everything)
    assert [call.status for call in calls(events)] == ["blocked", "blocked", "succeeded"]
    assert os.listdir(folder) == ["free"]


async def test_functions_run_in_order_and_their_faults_reach_the_model(api):
    order = []

    async def step(turns: int) -> None:
        """Wait, and fail for 0."""
        for _ in range(1000 // turns):
            await asyncio.sleep(0)
        order.append(turns)

    given = {"turns": 1}, {"turns": 1000}, {"turns": 0}, {"turns": "x"}, {"turns": 1, "b": 2}
    api.add(Reply(*(Use("step", each) for each in given)), Reply("Ok."))
    events = [event async for event in agentrepl.run("hi", tools=[step], allow=["step"])]
    errors = [(call.error or "").partition(":")[0] for call in calls(events)]
    assert (order, errors) == ([1, 1000], ["", "", "ZeroDivisionError", "turns", "b"])


def test_a_failure_of_the_api_is_the_result(api):
    api.add(HttpError(401))
    *_, result = agentrepl.run("hi")
    assert (result.status, "ANTHROPIC_API_KEY" in result.error) == ("failed", True)


def test_leaving_the_loop_ends_what_was_started(api, tmp_path):
    command = "echo $$ >pid; echo up; exec sleep 999"
    job = Use("bash", {"command": command, "run_in_background": True})
    wait = Use("bash", {"command": "until test -s pid; do sleep 0.01; done"})
    api.add(Reply(job, wait, Use("bash", {"command": "sleep 999"})))
    for event in agentrepl.run("hi", mode="bypass"):
        if event.type == "call" and event.arguments["command"].startswith("until"):
            break
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


async def test_a_plain_loop_inside_an_event_loop_says_what_to_use(api):
    with pytest.raises(RuntimeError, match="async for"):
        list(agentrepl.run("hi"))


def untyped(value):
    """Has no types."""


def undescribed(value: int): ...


def odd(value: subprocess.Popen):
    """Has a type that JSON cannot carry."""


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tools": [untyped]}, "must have a type"),
        ({"tools": [undescribed]}, "docstring"),
        ({"tools": [odd]}, "JSON can carry"),
        ({"tools": [lambda: 1]}, "with a name"),
        ({"tools": [add, add]}, "already a tool"),
        ({"allow": "bash"}, "lists of rules"),
        ({"deny": ["bash("]}, "not a rule"),
        ({"mode": "yolo"}, "yolo"),
        ({"cwd": "missing"}, "must be a folder"),
        ({"max_turns": 0}, "above 0"),
        ({"max_cost": 1, "model": "local"}, "not known"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(options, words):
    with pytest.raises(ValueError, match=words):
        agentrepl.run("hi", **options)


def test_a_program_keeps_its_garbage_collector_and_switch_interval(api):
    api.add(Reply(Use("bash", {"command": "echo hi"})), Reply("Done."))
    program = """
import gc, sys
import agentrepl

def settings():
    return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), sys.getswitchinterval()

before = settings()
assert {settings() for _ in agentrepl.run("go")} == {before}
open("log.jsonl", "w").write('{"role": "user", "content": "hi"}')
assert list(agentrepl.load("log.jsonl"))
print(settings() == before, gc.callbacks)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True []\n", "")
