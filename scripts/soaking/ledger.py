"""Whether an event was lost. The logs are read here as plain JSON, with none of the product."""

import hashlib
import json
import re
import threading
from collections import Counter
from collections.abc import Callable
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tests.support.api_rules import turns

_CALL = re.compile(r"toolu_\d+_")
_PROMPT = re.compile(r"ask \d+ please")


def prompt(number: int) -> str:
    return f"ask {number} please"


class _Log:
    """It stays open, so that a conversation which the keys delete can still be checked."""

    def __init__(self, path: Path, count: Callable[[str, object], None]) -> None:
        self.name = path.parent.name
        self.is_turn_open = False
        self.open_calls: set[str] = set()
        self.faults: list[str] = []
        # The calls of each response that a request would carry, for the conversation and for each
        # subagent. A compaction ends a stretch, and the next begins with the responses it kept.
        self.stretches: list[list[list[str]]] = []
        self.known: set[str] = set()
        self._current: dict[str | None, list[list[str]]] = {}
        self._file, self._count = path.open("rb", buffering=0), count
        self._digest, self._rest = hashlib.sha256(), b""
        self._kinds: dict[str, str] = {}  # by call, for the tally
        self._seq = 0
        self._may_be_torn = False

    def close(self) -> None:
        self._file.close()

    def read(self) -> bool:
        data = self._file.read()
        self._digest.update(data)
        *lines, self._rest = (self._rest + data).split(b"\n")
        for line in lines:
            may_be_torn, self._may_be_torn = self._may_be_torn, False
            try:
                record = json.loads(line)
            except ValueError:
                self.faults += [f"a line is damaged: {line[:80]!r}"] * (not may_be_torn)
            else:
                if "seq" in record:
                    self._take(record)
        return bool(data)

    def check_whole(self, *, was_killed: bool) -> None:
        self._file.seek(0)
        if hashlib.sha256(self._file.read()).digest() != self._digest.digest():
            self.faults.append("lines that had been written have changed")
        self._may_be_torn |= was_killed and bool(self._rest)
        if self._rest and not self._may_be_torn:
            self.faults.append("its last line is cut short")

    def _take(self, event: dict[str, Any]) -> None:
        if event["seq"] <= self._seq:
            self.faults.append(f"event {event['seq']} follows event {self._seq}")
        self._seq, parent = event["seq"], event.get("parent_id")
        if parent not in self._current or event["type"] == "compacted":
            kept = event.get("kept_responses", 0)
            self._current[parent] = self._current[parent][-kept:] if kept else []
            self.stretches.append(self._current[parent])
        match event["type"]:
            case "prompt_sent":
                self.is_turn_open = True
                self.known.update(_PROMPT.findall(event["text"]))
            case "response_finished":
                calls = [block["id"] for block in event["blocks"] if block["type"] == "tool_use"]
                self.known.update([event["response_id"], *calls])
                self.open_calls.update(calls)
                self._kinds.update(
                    (block["id"], _kind(block)) for block in event["blocks"] if "name" in block
                )
                sent = [] if event.get("stop_reason") == "interrupted" else calls
                if sent or any(block.get("text", "").strip() for block in event["blocks"]):
                    self._current[parent].append(sent)
            case "call_finished":
                if event["call_id"] not in self.open_calls:
                    self.faults.append(f"{event['call_id']} has a result and no open call")
                self.open_calls.discard(event["call_id"])
                self.known.add(f"the result of {event['call_id']}")
                self._count("call", event["call_id"])
                if event["result"]["status"] == "succeeded":
                    self._count(self._kinds.pop(event["call_id"], ""), event["call_id"])
                self._count(event["result"]["status"], event["call_id"])
            case "turn_ended" if parent is None:
                self.is_turn_open = False
                self.faults += [f"{each} never got a result" for each in sorted(self.open_calls)]
                self.open_calls.clear()
                self._count("turn", event["time"])
                self._count(f"turn {event['outcome']}", event["time"])
            case "user_ran":
                self.faults.append(f"the keys formed a command: {event['command']}")
            case "compacted" | "files_restored" | "conversation_started":
                self._count(event["type"] + " below" * bool(parent), event["time"])


class Ledger:
    """Any thread may use it."""

    def __init__(self, conversations: Path, tally: Counter[str]) -> None:
        self._conversations, self._tally = conversations, tally
        self._logs: dict[Path, _Log] = {}
        self._live: set[_Log] = set()  # those that have grown since the command was started
        self._lock = threading.RLock()
        self._faults: list[str] = []
        self._answers: dict[str, str] = {}  # by the request that each answered in full
        self._counted: set[tuple[str, object]] = set()

    def close(self) -> None:
        for log in self._logs.values():
            log.close()

    @property
    def calls(self) -> int:
        """Those that have a result in a log."""
        return self._tally["call"]

    @property
    def is_turn_open(self) -> bool:
        with self._lock:
            return any(log.is_turn_open for log in self._live)

    def faults(self) -> list[str]:
        with self._lock:
            logs = self._logs.values()
            return self._faults + [f"{log.name}: {each}" for log in logs for each in log.faults]

    def read(self) -> bool:
        """Whether a log has grown."""
        with self._lock:
            for path in self._conversations.glob("*/log.jsonl"):
                if path not in self._logs:
                    try:
                        self._logs[path] = _Log(path, self._count)
                    except FileNotFoundError:
                        continue  # it is being deleted
            grown = [log for log in self._logs.values() if log.read()]
            self._live.update(grown)
            return bool(grown)

    def asked(self, body: dict[str, Any], *, is_summary: bool, is_subagent: bool) -> None:
        """As a request arrives, which is as if the process had been killed right after it."""
        blocks = [block for _, each in turns(body) for block in each]
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        said = blocks[:-1] if is_summary else blocks  # what follows /compact is no prompt
        sent = [
            *calls,
            *(f"the result of {b['tool_use_id']}" for b in blocks if b["type"] == "tool_result"),
            *(found for block in said for found in _PROMPT.findall(block.get("text", ""))),
        ]
        with self._lock:
            self.read()
            self._require(sent, "was sent to the model")
            if answer := self._answers.pop(_digest(body), None):
                self._require([answer], "was sent in full and then asked for again")
            # A request for a summary may be shortened.
            if calls and not is_summary and not self._has_stretch(calls):
                who = "a subagent" if is_subagent else "the conversation"
                self._faults.append(f"the calls that {who} sent differ from its log: {calls}")

    def answered(self, body: dict[str, Any], response_id: str) -> None:
        with self._lock:
            self._answers[_digest(body)] = response_id

    def exited(self, project: Path, *, was_killed: bool) -> None:
        with self._lock:
            self.read()
            self._answers.clear()
            for log in self._logs.values():
                log.check_whole(was_killed=was_killed)
            for path in (*project.glob("**/*.py"), *project.glob("**/*.md")):
                self._require(_CALL.findall(path.read_text(errors="replace")), f"wrote {path.name}")
            unended = (log.name for log in self._live if log.is_turn_open and not was_killed)
            self._faults += [f"{name}: the last turn has no end" for name in unended]
            self._live.clear()

    def _count(self, what: str, which: object) -> None:
        """Once, though a fork repeats what it came from."""
        self._tally[what] += (what, which) not in self._counted
        self._counted.add((what, which))

    def _require(self, names: list[str], why: str) -> None:
        missing = set(names)
        for log in self._logs.values():
            missing = missing.difference(log.known)
        self._faults += [f"{name} {why}, and is in no log" for name in sorted(missing)]

    def _has_stretch(self, calls: list[str]) -> bool:
        stretches = (each for log in self._logs.values() for each in reversed(log.stretches))
        return any(list(islice(chain(*each), len(calls))) == calls for each in stretches)


def _kind(call: dict[str, Any]) -> str:
    if call["id"].startswith("agent_"):
        return "call by the agent"
    if call["name"].startswith("mcp__"):
        return "call of MCP"
    return "call into a terminal" if call["name"] == "bash_input" else ""


def _digest(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body["messages"]).encode()).hexdigest()
