"""A port that this process holds and never listens on, so that no test finds a real server."""

import atexit
import socket

_held = socket.socket()
_held.bind(("127.0.0.1", 0))
atexit.register(_held.close)

CLOSED_URL = f"http://127.0.0.1:{_held.getsockname()[1]}"
NO_LOCAL_SERVERS = {"OLLAMA_HOST": CLOSED_URL, "LLAMACPP_BASE_URL": CLOSED_URL}
