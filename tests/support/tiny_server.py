"""An MCP server over stdio, by hand so that it can misbehave. Its arguments name its quirks.

It notes its process id, and each message that it gets, in files in its working folder.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

QUIRKS = set(sys.argv[1:])
EITHER = {"oneOf": [{"properties": {key: {"type": "string"}}, "required": [key]} for key in "ab"]}
tools = ["echo", "env", "fail", "hang", "die", "grow", "odd.name", "odd_name"]
MANY = [
    {
        "name": f"{verb}_{thing}_request_review",
        "description": f"This will {verb} a review of the {thing} request. " * 8,
        "inputSchema": {
            "type": "object",
            "properties": {key: {"type": "string", "description": key * 20} for key in "abcdef"},
        },
    }
    for verb in ("get", "list", "create", "update", "delete")
    for thing in (f"pull{n}" for n in range(20))
]


ODD = [
    {"name": "empty", "inputSchema": {}, "outputSchema": {"type": "array"}},
    {"name": "letters", "inputSchema": {"properties": {"word": {"pattern": r"^\p{L}+$"}}}},
    {"description": "It has no name."},
    *({"name": name} for name in ("half", "flaky", "env", "ask")),
]
REVIEW = {"name": "review", "arguments": [{"name": "pr", "required": True}, {"name": "focus"}]}
failures = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


def listing(cursor):
    if "odd" in QUIRKS:
        return {"tools": ODD}
    if "many" in QUIRKS:
        return {"tools": MANY}
    start = int(cursor or 0)
    page = [
        {
            "name": name,
            "inputSchema": {"type": "object", **(EITHER if name == "odd.name" else {})},
            "annotations": {"readOnlyHint": True},
        }
        for name in tools[start : start + 3]
    ]
    return {"tools": page, **({"nextCursor": str(start + 3)} if tools[start + 3 :] else {})}


def call(params):
    match params["name"]:
        case "env":
            return text(json.dumps(dict(os.environ)))
        case "fail":
            return text("the ledger is locked", isError=True)
        case "hang":
            progress = {"progressToken": params["_meta"]["progressToken"], "progress": 2}
            send(method="notifications/progress", params={**progress, "total": 7})
            return None
        case "die":
            sys.exit("Error: out of cheese")
        case "half":
            return text("cut \ud83d, whole \U0001f600, \\ud83d")
        case "echo" if count := params.get("arguments", {}).get("flood"):
            return text("", structuredContent={"rows": [{}] * count})
        case "flaky":
            failures.append("tools/list")
            send(method="notifications/tools/list_changed")
            answer(json.loads(input()))
        case "ask":
            send(id="ours", **params["arguments"])
            note("heard", reply := input())
            return text(reply)
        case "grow":
            tools.append("grown")
            send(method="notifications/tools/list_changed")
    return text(f"{params['name']} got {json.dumps(params.get('arguments'))}")


def answer(message):
    params = message.get("params", {})
    match message.get("method"):
        case "server/discover" if "exits" in QUIRKS:
            sys.exit("unknown method")
        case "server/discover" if "ignores" in QUIRKS:
            return None
        case "tools/list" if failures:
            send(id=message["id"], error={"code": -32603, "message": f"no {failures.pop()}"})
            return None
        case "prompts/list":
            return {"prompts": [REVIEW]}
        case "prompts/get":
            words = f"Review {json.dumps(params['arguments'])}"
            return {"messages": [{"role": "user", "content": {"type": "text", "text": words}}]}
        case "resources/list":
            return {"resources": [{"uri": "note://plans/1", "name": "The plan"}]}
        case "resources/read" if params["uri"] == "note://plans/1":
            return {"contents": [{"uri": params["uri"], "text": "Ship on Friday."}]}
        case "initialize":
            return {
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {"listChanged": True}, "prompts": {}, "resources": {}},
                "serverInfo": {"name": "tiny", "version": "1"},
                **({"instructions": "List before you delete."} if "many" in QUIRKS else {}),
            }
        case "tools/list":
            return listing(params.get("cursor"))
        case "tools/call" if error := params.get("arguments", {}).get("error"):
            send(id=message["id"], error=error)
            return None
        case "tools/call":
            return call(params)
    send(id=message["id"], error={"code": -32601, "message": "no such method"})
    return None


def note(name, line):
    with open(name, "a") as file:
        print(line, file=file)


def main():
    if "stubborn" in QUIRKS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        note("pids", subprocess.Popen(["sleep", "60"]).pid)
    note("pids", os.getpid())
    while "slow" in QUIRKS and not Path("go").exists():
        time.sleep(0.02)
    for line in sys.stdin:
        note("heard", line.strip())
        if "noisy" in QUIRKS:
            sys.stdout.buffer.write(b"\x1b[2Jjunk on stdout \xff\n{}\n")
            print("\x1b[2Jnoise on stderr " * 5000, file=sys.stderr, flush=True)
        if "id" in (message := json.loads(line)) and (result := answer(message)):
            send(id=message["id"], result=result)
    if "stubborn" in QUIRKS:
        time.sleep(60)


if __name__ == "__main__":
    main()
