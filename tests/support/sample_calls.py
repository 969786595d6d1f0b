"""Realistic calls for every formatter and the statuses that change a row, at fixed times."""

from attrs import evolve

from agentrepl.core.calls import (
    Call,
    ChangeKind,
    Facts,
    FileChange,
    Hit,
    Hunk,
    LiveOutput,
    Progress,
    Result,
    Source,
    Status,
)

START = 1_700_000_000.0


def ended(name, arguments, text="", *, status=Status.SUCCEEDED, seconds=0.012, **rest):
    """A call with its result. `rest` holds facts, and the result's `output` and `error`."""
    own = {key: rest.pop(key) for key in ("output", "output_file", "error") if key in rest}
    result = Result(status, text, Facts(**rest), **own)
    times = {"started_at": START, "finished_at": START + seconds}
    return Call("toolu_1", name, arguments, status, result, **times)


def failed(name, arguments, text, **rest):
    return ended(name, arguments, text, status=Status.FAILED, **rest)


def unrun(name, arguments, status, text, error=""):
    return Call("toolu_1", name, arguments, status, Result(status, text, error=error))


def running(name, arguments, **rest):
    return Call("toolu_1", name, arguments, Status.RUNNING, started_at=START, **rest)


def streaming(name, arguments):
    return Call("toolu_1", name, arguments, is_streaming=True)


CLIENT = "src/client.py"
RETRY = """\
def retry(self, request, tries=3):
    for attempt in range(tries):
        sleep(random() * 2)
        if response := self.send(request):
            return response
    raise TimeoutError(f"gave up after {tries} tries")
"""
EDIT = {"file_path": CLIENT, "old_string": "random() * 2", "new_string": "self.jitter() * 2"}
JITTER = Hunk(
    103,
    103,
    (
        " def retry(self, request, tries=3):",
        "     for attempt in range(tries):",
        "-        sleep(random() * 2)",
        "+        sleep(self.jitter() * 2)",
        "         if response := self.send(request):",
    ),
)
IMPORTS = Hunk(1, 1, (" import json", "-from random import random", " from time import sleep"))
SETTINGS = "".join(f"LIMIT_{number} = {number * 100}\n" for number in range(1, 15))
PYTEST = {"command": "pytest -q tests/test_retry.py"}
CASES = "".join(f"tests/test_retry.py::test_case_{n} \x1b[32mPASSED\x1b[0m\n" for n in range(1, 9))
PASSED = f"collected 8 items\n{CASES}\x1b[32m8 passed\x1b[0m in 1.62s\n"
FAILURE = (
    f"collected 9 items\n{CASES}>       assert waited < 2\nE       assert 2.4 < 2\n"
    "\x1b[31m1 failed\x1b[0m, 8 passed in 1.71s\n"
)
PATCH = """\
*** Begin Patch
*** Update File: src/client.py
@@ def retry
     for attempt in range(tries):
-        sleep(random() * 2)
+        sleep(self.jitter() * 2)
*** Add File: src/jitter.py
+def jitter():
+    return 0.5
*** Delete File: src/old.py
*** End Patch
"""
TODOS = [
    {"content": "Find the flaky test", "status": "completed", "activeForm": "Finding it"},
    {"content": "Inject `jitter`", "status": "in_progress", "activeForm": "Injecting the jitter"},
    {"content": "Run the tests", "status": "pending", "activeForm": "Running the tests"},
    {"content": "Export it from __init__.py", "status": "pending", "activeForm": "Exporting it"},
]
TASK = {"description": "Find every retry loop", "prompt": "List each retry loop with its limit."}
ISSUE = {"owner": "acme", "repo": "shop", "title": "Retry test is flaky", "labels": ["bug", "ci"]}
PRIMES = "from sympy import primerange\n\nprint(sum(primerange(1000)))\n"
REFUSED = "The user refused this call."

SAMPLES: dict[str, Call] = {
    "read": ended(
        "read", {"file_path": CLIENT}, output=RETRY, first_line=1, last_line=6, total_lines=6
    ),
    "read_range": ended(
        "read",
        {"file_path": CLIENT, "offset": 103, "limit": 6},
        output=RETRY,
        first_line=103,
        last_line=108,
        total_lines=412,
    ),
    "read_empty": ended("read", {"file_path": "src/__init__.py"}, output="", total_lines=0),
    "read_failed": failed(
        "read", {"file_path": "src/retry.py"}, "src/retry.py does not exist.", error="no such file"
    ),
    "read_blocked": unrun(
        "read", {"file_path": ".env"}, Status.BLOCKED, "Blocked.", "denied by read(.env*)"
    ),
    "read_streaming": streaming("read", {"file_path": "src/cli"}),
    "read_image": ended(
        "read",
        {"file_path": "docs/screen.png"},
        media_type="image/png",
        size_bytes=188_416,
        pixels=(1280, 720),
    ),
    "read_pdf": ended(
        "read",
        {"file_path": "docs/spec.pdf", "pages": "1-5"},
        media_type="application/pdf",
        size_bytes=2_400_000,
        page_count=42,
    ),
    "read_pdf_running": running(
        "read", {"file_path": "docs/spec.pdf", "pages": "1-5"}, progress=Progress(2, 5, "pages")
    ),
    "read_imported": ended(
        "Read",
        {"file_path": CLIENT, "offset": 9},
        "     9→import json\n    10→import time\n\n<system-reminder>\nNote.\n</system-reminder>\n",
    ),
    "write_created": ended(
        "write",
        {"file_path": "src/limits.py", "content": SETTINGS},
        changes=(
            FileChange(
                "src/limits.py",
                (Hunk(0, 1, tuple(f"+{line}" for line in SETTINGS.splitlines())),),
                ChangeKind.CREATED,
            ),
        ),
    ),
    "write_streaming": streaming("write", {"file_path": "src/limits.py", "content": SETTINGS[:-6]}),
    "write_refused": unrun(
        "write", {"file_path": CLIENT, "content": RETRY}, Status.CANCELLED, REFUSED, "refused"
    ),
    "write_imported": ended("write_file", {"file_path": CLIENT, "content": RETRY}, "Wrote it."),
    "edit": ended("edit", EDIT, changes=(FileChange(CLIENT, (JITTER,)),)),
    "edit_streaming": streaming("edit", {**EDIT, "new_string": "self.jit"}),
    "edit_confirming": Call("toolu_1", "edit", EDIT, Status.CONFIRMING),
    "edit_refused": unrun("edit", EDIT, Status.CANCELLED, REFUSED, "refused"),
    "edit_failed": failed("edit", EDIT, "old_string occurs 2 times.", error="2 matches"),
    "edit_failed_imported": failed("Edit", EDIT, "String to replace not found in file."),
    "edit_imported": ended(
        "edit", {"path": CLIENT, "oldText": RETRY, "newText": RETRY.replace("=3", "=5")}, "Done."
    ),
    "multi_edit": ended(
        "multi_edit",
        {
            "file_path": CLIENT,
            "edits": [
                {"old_string": "from random import random\n", "new_string": ""},
                {"old_string": "random() * 2", "new_string": "self.jitter() * 2"},
            ],
        },
        changes=(FileChange(CLIENT, (IMPORTS, evolve(JITTER, new_start=102))),),
    ),
    "apply_patch": ended("apply_patch", {"input": PATCH}, "Success."),
    "bash": ended(
        "bash",
        PYTEST,
        output=PASSED,
        seconds=1.8,
        exit_code=0,
        total_lines=10,
        cpu_seconds=1.4,
        peak_memory_bytes=61_000_000,
    ),
    "bash_silent": ended("bash", {"command": "mkdir -p build"}, output="", exit_code=0),
    "bash_failed": failed(
        "bash", PYTEST, "Exit code 1", output=FAILURE, seconds=1.9, exit_code=1, total_lines=12
    ),
    "bash_running": running("bash", {**PYTEST, "timeout": 30_000}, live=LiveOutput(CASES, 41)),
    "bash_streaming": streaming("bash", {"command": "pytest -q tes"}),
    "bash_confirming": Call("toolu_1", "bash", {"command": "rm -rf build"}, Status.CONFIRMING),
    "bash_multiline": ended(
        "bash",
        {"command": "for name in a b; do\n  echo $name\ndone"},
        output="a\nb\n",
        exit_code=0,
        total_lines=2,
    ),
    "bash_timed_out": failed(
        "bash",
        {"command": "make check", "timeout": 5_000},
        "Timed out.",
        output="compiling\n",
        error="timed out after 5s",
        seconds=5.0,
        timed_out=True,
    ),
    "bash_background": ended(
        "bash",
        {"command": "npm run dev", "run_in_background": True},
        "Started job1.",
        output="",
        job_id="job1",
        job_running=True,
    ),
    "bash_blocked": unrun(
        "bash", {"command": "git push"}, Status.BLOCKED, "Blocked.", "denied by bash(git push *)"
    ),
    "bash_cancelled": ended(
        "bash", PYTEST, "Stopped.", status=Status.CANCELLED, output=CASES, error="stopped"
    ),
    "bash_interrupted": Call("toolu_1", "bash", PYTEST, Status.INTERRUPTED),
    "bash_imported": ended("shell", {"command": ["bash", "-lc", "ls | wc -l"]}, "12\n"),
    "bash_output": ended(
        "bash_output", {"id": "job1"}, output="ready in 377 ms\n", job_id="job1", job_running=True
    ),
    "bash_input": ended("bash_input", {"id": "job1", "text": "y"}, output="ok\n", job_id="job1"),
    "agent_call": ended("agent_call", {"kind": "search", "title": "'retry' within ./"}),
    "turn_changes": ended(
        "turn_changes", {}, changes=(FileChange("notes.md", kind=ChangeKind.CREATED),)
    ),
    "merge": ended(
        "merge_worktree",
        {"command": "agentrepl/retries-3f2a9c"},
        changes=(FileChange("notes.md", kind=ChangeKind.CREATED),),
    ),
    "bash_kill": ended("bash_kill", {"id": "job1"}, output="shutting down\n", job_id="job1"),
    "grep": ended(
        "grep",
        {"pattern": "backoff", "path": "src", "glob": "*.py"},
        "src/client.py:12:from .timing import backoff",
        count=3,
        file_count=2,
        hits=(
            Hit(CLIENT, 12, "from .timing import backoff", ((20, 27),)),
            Hit(CLIENT, 104, "    for attempt in range(tries):"),
            Hit(CLIENT, 105, "        sleep(backoff(attempt))", ((14, 21),)),
            Hit("src/timing.py", 4, "def backoff(attempt):", ((4, 11),)),
        ),
    ),
    "grep_nothing": ended("grep", {"pattern": "TODO"}, "No matches.", count=0, file_count=0),
    "grep_imported": ended("Grep", {"pattern": "retry"}, "Found 2 files\nREADME.md\nsrc/client.py"),
    "glob": ended(
        "glob",
        {"pattern": "tests/**/*retry*"},
        output="tests/test_retry.py\ntests/live/test_retry_after.py",
        count=2,
    ),
    "list_dir": ended(
        "list_dir", {"path": "src"}, output="src/api/\nsrc/client.py\nsrc/timing.py", count=3
    ),
    "todos": ended("todo_write", {"todos": TODOS}, "Updated."),
    "todos_streaming": streaming("todo_write", {"todos": [TODOS[0], {"content": "Inj"}]}),
    "web_fetch": ended(
        "web_fetch",
        {"url": "https://example.com/retries"},
        "# Retries\n\nWait **longer** after each failure.",
        seconds=0.4,
        http_status=200,
        size_bytes=18_300,
        media_type="text/html",
    ),
    "web_fetch_running": running(
        "web_fetch", {"url": "https://example.com/a.pdf"}, progress=Progress(3e5, 1.2e6, "bytes")
    ),
    "web_fetch_failed": failed(
        "web_fetch", {"url": "https://example.com/x"}, "404", error="not found", http_status=404
    ),
    "web_search": ended(
        "web_search",
        {"query": "exponential backoff jitter"},
        seconds=1.2,
        count=2,
        sources=(
            Source("https://example.com/jitter", "Backoff and jitter"),
            Source("https://example.org/retry"),
        ),
    ),
    "code_execution": ended("code_execution", {"code": PRIMES}, "76127\n", exit_code=0),
    "code_execution_bash": failed(
        "bash_code_execution", {"command": "cat a.csv"}, "cat: a.csv: No such file\n", exit_code=1
    ),
    "code_execution_editor": ended(
        "text_editor_code_execution",
        {"command": "create", "path": "/tmp/primes.py", "file_text": PRIMES},
    ),
    "task": evolve(
        ended("task", TASK, "There are **two**:\n\n- `retry`: 3\n- `poll`: no limit", seconds=65),
        nested_calls=7,
    ),
    "ask_user": ended("ask_user", {"question": "Which port?", "choices": ["80", "8080"]}, "8080"),
    "skill": ended("skill", {"name": "release"}, "# Release\n\nTag it, then push.\n"),
    "mcp_load": ended(
        "load_mcp_tools", {"names": ["mcp__github__create_issue"]}, '{"name": "mcp__github__..."}'
    ),
    "task_running": running("task", TASK, nested_calls=4),
    "mcp": ended("mcp__github__create_issue", ISSUE, '{"number": 41, "state": "open"}'),
    "mcp_failed": failed("mcp__github__create_issue", ISSUE, "Bad credentials"),
    "default": ended("ExitPlanMode", {"plan": "# Plan\n\n" + "Do a step. " * 12}, "Agreed. " * 40),
    "unexpected_arguments": failed(
        "multi_edit", {"file_path": CLIENT, "edits": "all"}, "Give a list.", error="bad edits"
    ),
    "orphan": ended("", {}, "3 files changed"),
}
SAMPLES = {name: evolve(call, id=f"toolu_{name}") for name, call in SAMPLES.items()}
