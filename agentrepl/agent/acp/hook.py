"""Holds another agent's call until agentrepl has ruled on it. The agent runs this file as a hook.

It passes its input to `hook_server`, whose reply is an exit code of one digit and the text to
print. It starts for every command, so it imports only what is built into Python.
"""

import _socket
import posix
import sys

SOCKET_VARIABLE = "AGENTREPL_HOOK_SOCKET"
REFUSE = 2


def main() -> int:
    reply = b""
    try:
        server = _socket.socket(_socket.AF_UNIX)
        server.connect(posix.environ[SOCKET_VARIABLE.encode()])
        server.sendall(sys.stdin.buffer.read())
        server.shutdown(_socket.SHUT_WR)
        while data := server.recv(65536):
            reply += data
    except (OSError, KeyError):
        pass
    # Any other failure of a hook would let the call run.
    code, text = (int(reply[:1]), reply[1:]) if reply else (REFUSE, b"agentrepl did not answer.")
    (sys.stderr if code else sys.stdout).buffer.write(text)
    return code


if __name__ == "__main__":
    sys.exit(main())
