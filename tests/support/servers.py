"""Declaring the tiny MCP server, and seeing what became of it."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

SCRIPT = str(Path(__file__).with_name("tiny_server.py"))


def tiny(*quirks, name="tiny", more=""):
    command, arguments = json.dumps(sys.executable), json.dumps(["-IS", SCRIPT, *quirks])
    return f"[mcp.{name}]\ncommand = {command}\nargs = {arguments}\n{more}\n"


def noted(folder, name):
    return (folder / name).read_text() if (folder / name).exists() else ""


def living(folder):
    pids = ",".join(noted(folder, "pids").split())
    states = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True)
    return [state for state in states.stdout.split() if not state.startswith("Z")]


def offered(request):
    return [tool["name"] for tool in request["tools"] if tool["name"].startswith("mcp__")]


def results(request):
    blocks = (block for message in request["messages"] for block in message["content"])
    return [block for block in blocks if block["type"] == "tool_result"]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)
