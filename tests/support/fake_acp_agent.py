"""An agent that speaks the Agent Client Protocol, and does in each turn what a script says.

Its argument is a JSON file: `turns` is a list of turns, each a list of steps, and `replies` has
what to answer a method with. A step is a method of `Agent` with its arguments. Every message that
it gets is added to `heard.jsonl`, beside that file. It starts in a few milliseconds, so it imports
little.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

OPTIONS = [
    {"optionId": kind, "kind": kind, "name": kind}
    for kind in ("allow_always", "allow_once", "reject_once")
]


class Agent:
    def __init__(self, script_file):
        self.script, self.folder = json.loads(script_file.read_text()), script_file.parent
        self.session, self.hook_command = "", self.script.get("hook")
        self.answers, self.cancelled = {}, threading.Event()
        self.lock = threading.Lock()

    def serve(self):
        for line in sys.stdin:
            message = json.loads(line)
            self.note(message)
            method, params = message.get("method"), message.get("params")
            if method is None:
                self.answers[message["id"]].put(message)
            elif method == "session/cancel":
                self.cancelled.set()
            elif method == "session/prompt":
                self.cancelled.clear()
                threading.Thread(target=self.turn, args=(message["id"],), daemon=True).start()
            else:
                self.send(id=message["id"], **self.reply(method, params))
        os._exit(0)

    def reply(self, method, params):
        if method == "session/load":
            self.session = params["sessionId"]
            self.say("an old answer")
        given = self.script.get("replies", {}).get(method, {})
        if "error" in given:
            return given
        if method == "session/new":
            self.session = f"session-{os.getpid()}"
            return {"result": {"sessionId": self.session, **given}}
        hello = {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
        return {"result": {**hello, **given} if method == "initialize" else given}

    def turn(self, number):
        heard = (self.folder / "heard.jsonl").read_text()
        self.result = {"stopReason": "end_turn"}
        self.steps(*self.script["turns"][heard.count('"session/prompt"') - 1])
        stop = {"stopReason": "cancelled"} if self.cancelled.is_set() else {}
        self.send(id=number, result={**self.result, **stop})

    def note(self, message):
        with self.lock, open(self.folder / "heard.jsonl", "a") as heard:
            heard.write(json.dumps(message) + "\n")

    def send(self, **message):
        self.print(json.dumps({"jsonrpc": "2.0", **message}))

    def request(self, method, params):
        number = os.urandom(4).hex()
        self.answers[number] = queue.Queue()
        self.send(id=number, method=method, params={"sessionId": self.session, **params})
        return self.answers[number].get()

    # The steps.

    def steps(self, *steps):
        for name, *arguments in steps:
            getattr(self, name)(*arguments)

    def together(self, *steps):
        threads = [threading.Thread(target=self.steps, args=(step,)) for step in steps]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def later(self, *steps):
        """Take the steps once the test has made the file `now`, whatever the turn has come to."""

        def take():
            while not (self.folder / "now").exists():
                time.sleep(0.01)
            self.steps(*steps)

        threading.Thread(target=take, daemon=True).start()

    def print(self, line):
        with self.lock:
            print(line, flush=True)

    def update(self, kind, fields):
        update = {"sessionUpdate": kind, **fields}
        self.send(method="session/update", params={"sessionId": self.session, "update": update})

    def say(self, text):
        self.update("agent_message_chunk", {"content": {"type": "text", "text": text}})

    def end_with(self, result):
        self.result |= result

    def sh(self, command):
        return subprocess.run(command, shell=True, stdout=-1, stderr=-2, text=True)

    def wait_for_cancel(self):
        self.cancelled.wait()

    def hang(self):
        threading.Event().wait()

    def die(self, words):
        print(words, file=sys.stderr, flush=True)
        os._exit(3)

    def ask(self, call, options=OPTIONS):
        began = time.perf_counter()
        reply = self.request("session/request_permission", {"toolCall": call, "options": options})
        self.note({"waited_seconds": time.perf_counter() - began})
        return reply["result"]["outcome"].get("optionId") == "allow_once"

    def hook(self, call_id, tool, given):
        """Return the input to run the tool with, or None."""
        event = {"tool_use_id": call_id, "tool_name": tool, "tool_input": given, "cwd": os.getcwd()}
        began = time.perf_counter()
        ran = subprocess.run(
            self.hook_command, shell=True, input=json.dumps(event), capture_output=True, text=True
        )
        self.note({"waited_seconds": time.perf_counter() - began})
        self.note({"hook": [ran.returncode, ran.stdout + ran.stderr]})
        if ran.returncode:
            return None
        return json.loads(ran.stdout)["hookSpecificOutput"]["updatedInput"] if ran.stdout else given

    def call(self, call, command="true", how="ask"):
        """Make a call, whose work the command does. It can `ask`, run its `hook`, or `just` run."""
        call = {"title": "A call", **call}
        if how == "hook":
            if not (given := self.hook(call["toolCallId"], "Bash", {"command": command})):
                return
            command = given["command"]
        ran = self.sh(command) if how == "just" else None  # so the report comes after the write
        self.update("tool_call", {**call, "status": "pending" if how == "ask" else "in_progress"})
        ending = {"toolCallId": call["toolCallId"], "status": "failed"}
        if how != "ask" or self.ask(call):
            ran = ran or self.sh(command)
            ending["status"] = "failed" if ran.returncode else "completed"
            ending["content"] = [
                {"type": "content", "content": {"type": "text", "text": ran.stdout}}
            ]
            ending["rawOutput"] = {"exit_code": ran.returncode}
        self.update("tool_call_update", ending)


def run(command, how="ask", call_id="call", **more):
    """Return the step that runs a command."""
    call = {"toolCallId": call_id, "kind": "execute", "rawInput": {"command": command, **more}}
    return ["call", call, command, how]


def read(path, how="ask", call_id="read"):
    call = {"toolCallId": call_id, "kind": "read", "locations": [{"path": str(path)}]}
    return ["call", call, f"cat {path}", how]


if __name__ == "__main__":
    Agent(Path(sys.argv[1])).serve()
