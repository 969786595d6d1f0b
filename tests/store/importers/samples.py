"""Small logs of each format, and the means to write more."""

import json

from agentrepl.store.importers.reader import load
from agentrepl.view.transcript.transcript import Transcript

WHEN = "2026-03-01T10:00:{:02}.000Z".format


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def folded(events):
    transcript = Transcript(lambda name: False)
    for event in events:
        transcript.apply(event)
    return transcript


def loaded(folder, records, name="log.jsonl"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(records if isinstance(records, str) else lines(records), encoding="utf-8")
    return load(path)


def calls(events):
    return {call_id: row.call for call_id, row in folded(events).rows.items()}


def statuses(events):
    return {call_id: str(call.status) for call_id, call in calls(events).items()}


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def texts(kind, events):
    return [event.text for event in only(kind, events) if event.text]


def use(call_id, name, **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def answer(call_id, content, **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


def claude(kind, **more):
    return {"type": kind, "parentUuid": None, "sessionId": "talk", "cwd": "/shop", **more}


def user(content, **more):
    content = [content] if isinstance(content, dict) else content
    return claude("user", message={"role": "user", "content": content}, **more)


def assistant(response_id, block, written=1, **more):
    usage = {"input_tokens": 10, "output_tokens": written, "cache_creation_input_tokens": 5}
    message = {"id": response_id, "model": "claude-x", "content": [block], "usage": usage}
    return claude("assistant", message=message, **more)


def item(kind, **more):
    return {"type": "response_item", "payload": {"type": kind, **more}}


def event(kind, **more):
    return {"type": "event_msg", "payload": {"type": kind, **more}}


def function(call_id, name, **arguments):
    return item("function_call", call_id=call_id, name=name, arguments=json.dumps(arguments))


def output(call_id, body, state=None):
    header = f"Chunk ID: 1\nWall time: 0.1 seconds\nProcess {state}\nOutput:\n" if state else ""
    return item("function_call_output", call_id=call_id, output=header + body)


def gemini_call(call_id, name, arguments, text, status="success", **more):
    response = {"output" if status == "success" else "error": text}
    result = [{"functionResponse": {"id": call_id, "response": response}}]
    return {
        "id": call_id,
        "name": name,
        "args": arguments,
        "status": status,
        "result": result,
        **more,
    }


def pi(role, **more):
    return {"type": "message", "message": {"role": role, **more}}


def pi_calls(*asked, stop="toolUse"):
    content = [{"type": "toolCall", "id": i, "name": n, "arguments": a} for i, n, a in asked]
    usage = {"input": 3, "output": 4, "cacheRead": 5, "cost": {"total": 0.25}}
    return pi("assistant", content=content, stopReason=stop, model="m", usage=usage)


def pi_result(call_id, text, **more):
    return pi("toolResult", toolCallId=call_id, content=[{"type": "text", "text": text}], **more)


CLAUDE = [
    {"type": "summary", "summary": "Fix the till", "leafUuid": "x"},
    user("Fix the café's till ☕🙂", uuid="u1", timestamp=WHEN(0)),
    assistant("m1", {"type": "thinking", "thinking": "Look first."}, timestamp=WHEN(1)),
    assistant("m1", use("read", "Read", file_path="/shop/till.py", offset=7), 5),
    user(
        answer(
            "read", "     7→a = 1\n     8→\n\n<system-reminder>\nBe good.\n</system-reminder>\n"
        ),
        toolUseResult={"file": {"startLine": 7, "totalLines": 20}},
        timestamp=WHEN(3),
    ),
    assistant("m1", use("grep", "Grep", pattern="total"), 30),
    user(answer("grep", "a-1-b.py-3-x = 1\na-1-b.py:4:the total: 5:\n--\nc.py:9:Total")),
    assistant("m2", use("edit", "Edit", file_path="/shop/till.py", old_string="1", new_string="2")),
    user(
        answer("edit", "Updated."),
        toolUseResult={"structuredPatch": [{"oldStart": 7, "newStart": 7, "lines": ["-1", "+2"]}]},
    ),
    assistant("m3", use("test", "Bash", command="pytest")),
    user(answer("test", "Exit code 2\n1 failed", is_error=True)),
    assistant("m4", use("push", "Bash", command="git push")),
    user(
        answer("push", "The user doesn't want to proceed. the user said:\nnot yet", is_error=True)
    ),
    user("[Request interrupted by user for tool use]"),
    user("<bash-input>ls</bash-input>"),
    user("<bash-stdout>\x1b[1mtill.py\x1b[0m</bash-stdout><bash-stderr></bash-stderr>"),
    claude("system", subtype="compact_boundary", compactMetadata={"preTokens": 900}),
    user("So far: the till.", isCompactSummary=True),
    user("Go on"),
    assistant("m5", use("open", "Task", description="Check", prompt="Check it")),
]

CODEX_START = {"type": "session_meta", "payload": {"id": "thread", "cwd": "/shop"}}
_TOKENS = {"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 7}
_COUNT = event("token_count", info={"last_token_usage": _TOKENS, "total_token_usage": _TOKENS})
CODEX = [
    CODEX_START,
    item("message", role="developer", content=[{"text": "Rules"}]),
    item(
        "message",
        role="user",
        content=[{"text": "# AGENTS.md x"}, {"text": "<environment_context>"}],
    ),
    {"type": "turn_context", "payload": {"model": "gpt-x"}},
    item("message", role="user", content=[{"text": "Build the café"}]),
    event("user_message", message="Build the café"),
    event("agent_message", message="On it."),
    item("message", role="assistant", content=[{"text": "On it."}]),
    function("make", "exec_command", cmd="make"),
    _COUNT,
    output("make", "one\n", "running with session ID 5"),
    _COUNT,
    function("poll", "write_stdin", session_id=5, chars=""),
    output("poll", "two\n", "exited with code 3"),
    item("custom_tool_call", call_id="patch", name="apply_patch", input="*** Begin Patch"),
    event(
        "patch_apply_end",
        call_id="patch",
        success=True,
        changes={
            "/shop/a": {"type": "update", "unified_diff": "@@ -4,2 +4,2 @@\n x\n--- y\n+z\n"},
            "/shop/b": {"type": "add", "content": "new\n"},
        },
    ),
    output("patch", '{"output":"Success.","metadata":{"exit_code":0}}'),
    event("web_search_end", call_id="search"),
    item("web_search_call", action={"type": "search", "query": "tills"}),
    function("push", "shell", command=["git", "push"]),
    output("push", "exec command rejected by user"),
    {
        "type": "compacted",
        "payload": {"message": "Short", "replacement_history": [function("old", "x")]},
    },
    function("open", "exec_command", cmd="sleep 9"),
    event("turn_aborted"),
]

GEMINI_START = {"sessionId": "talk", "projectHash": "0f"}
GEMINI_MESSAGES = [
    {"id": "1", "type": "user", "timestamp": WHEN(0), "content": [{"text": "Tidy the café"}]},
    {
        "id": "2",
        "type": "gemini",
        "content": "Looking.",
        "thoughts": [{"subject": "Plan", "description": "List it."}],
        "tokens": {"input": 50, "cached": 20, "output": 3, "thoughts": 2},
        "toolCalls": [
            gemini_call("ls", "list_directory", {"dir_path": "."}, "Listing:\n[DIR] src\na.py"),
            gemini_call(
                "make",
                "run_shell_command",
                {"command": "make"},
                "Command: make\nDirectory: (root)\nOutput: no rule\nError: (none)\nExit Code: 2",
            ),
            gemini_call(
                "edit",
                "replace",
                {"file_path": "a.py", "old_string": "a", "new_string": "b"},
                "Done",
                resultDisplay={"fileDiff": "--- a\n+++ b\n@@ -9,1 +9,1 @@\n-a\n+b\n"},
            ),
            gemini_call("no", "write_file", {}, "User did not allow tool call", "cancelled"),
        ],
    },
    {"id": "3", "type": "gemini", "content": "Tidied."},
]
GEMINI = [GEMINI_START, *GEMINI_MESSAGES]

PI_START = {"type": "session", "id": "talk", "cwd": "/shop"}
PI = [
    PI_START,
    pi("user", content="Mend the café"),
    pi_calls(
        ("read", "read", {"path": "a.py", "offset": 3, "limit": 2}),
        ("edit", "edit", {"path": "a.py", "oldText": "a", "newText": "b"}),
        ("make", "bash", {"command": "make", "timeout": 30}),
        ("stop", "bash", {"command": "sleep 9"}),
    ),
    pi_result("read", "1\tx\ny\n\n[6 more lines in file. Use offset=5 to continue]"),
    pi_result("edit", "Done", details={"diff": "   ...\n  4 x\n+ 5 y\n   ...\n-20 a\n+21 b"}),
    pi_result("make", "no rule\n\nCommand exited with code 2", isError=True),
    pi_result("stop", "Command aborted", isError=True),
    pi_calls(("cut", "bash", {}), stop="aborted"),
    pi("bashExecution", command="ls", output="a.py", exitCode=0),
    {"type": "compaction", "summary": "Short", "tokensBefore": 70},
]

MESSAGES = [
    {"role": "user", "content": "yes, café"},
    {
        "role": "assistant",
        "content": [
            {**use("web", "web_search", query="tills"), "type": "server_tool_use"},
            answer(
                "web", [{"url": "https://a.example", "title": "A"}], type="web_search_tool_result"
            ),
            use("sum", "add", a=1, b=-2.5e3),
        ],
    },
    {"role": "user", "content": [answer("sum", "too big", is_error=True)]},
    {"role": "assistant", "content": "Sorry."},
    {"role": "user", "content": "yes, café"},
]

RECORDS = {"claude": CLAUDE, "codex": CODEX, "gemini": GEMINI, "pi": PI, "messages": MESSAGES}
LINES = {name: lines(records) for name, records in RECORDS.items()}
DOCUMENTS = {
    "gemini document": json.dumps({**GEMINI_START, "messages": GEMINI_MESSAGES}, indent=2),
    "array": json.dumps(MESSAGES, ensure_ascii=False),
    "request": json.dumps({"max_tokens": 12345, "messages": MESSAGES, "model": "m"}, indent=1),
}
TEXTS = LINES | DOCUMENTS
