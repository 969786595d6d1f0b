"""Holds the network that a conversation's sandboxed commands share. It has loopback alone."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from errno import ENOTSUP
from ipaddress import ip_address
from pathlib import Path

Endpoint = tuple[str, int]  # an IP address and a port

# A socket stays in the network where it was made, whoever holds it. So this program, which runs
# in there, only hands out sockets. It ends when agentrepl does, however that happens.
_KEEPER = """
import os, socket
line = socket.socket(fileno=0)
socket.send_fds(line, [b"."], [os.open("/proc/self/ns/" + name, 0) for name in ("user", "net")])
socket.send_fds(line, [b"."], [os.open("/proc/self/net", 0)])
while family := line.recv(1):
    try:
        with socket.socket(family[0]) as made:
            socket.send_fds(line, [b"."], [made.fileno()])
    except OSError:
        line.send(b".")
"""
_ISOLATION = ("--unshare-user", "--unshare-net", "--cap-drop", "ALL", "--ro-bind", "/", "/")
_ANSWER_SECONDS = 10
_LISTENING = "0A"
_EVERY_ADDRESS = {"0.0.0.0": ("127.0.0.1",), "::": ("127.0.0.1", "::1")}


class NetworkNamespace:
    """Keeps a network namespace alive until it is closed.

    Any thread may use it. Making it blocks, as its methods do, and all raise `OSError`.
    """

    def __init__(self, bwrap: str, nsenter: str) -> None:
        self._lock = threading.Lock()
        self._fds: list[int] = []
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(_ANSWER_SECONDS)
        with theirs:
            self._keeper = subprocess.Popen(
                [bwrap, *_ISOLATION, os.path.realpath(sys.executable), "-ISc", _KEEPER],
                cwd="/",
                env={k: v for k, v in os.environ.items() if k in ("LD_LIBRARY_PATH", "PYTHONHOME")},
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        try:
            self._fds += self._receive()
            self._fds += self._receive()
        except OSError:
            self.close()
            raise
        # By our own descriptors, since the keeper's process id could pass to a stranger.
        user, net, _ = (f"/proc/{os.getpid()}/fd/{fd}" for fd in self._fds)
        self._tables = Path(f"/proc/self/fd/{self._fds[2]}")
        self.entry = (nsenter, f"--user={user}", f"--net={net}", "--preserve-credentials", "--")

    def new_socket(self, address: str) -> socket.socket:
        """Return a TCP socket of this network, of the family of an address."""
        with self._lock:
            self._channel.sendall(bytes([family_of(address)]))
            return socket.socket(fileno=self._receive()[0])

    def listeners(self) -> set[Endpoint]:
        return loopback_listeners(self._tables)

    def socket_at(self, port: int) -> str:
        """Return what `/proc/PID/fd` calls the socket that connected from a port, or ""."""
        rows = (row for row in _rows(self._tables) if _endpoint(row[1])[1] == port)
        return next((f"socket:[{row[9]}]" for row in rows if row[9] != "0"), "")

    def close(self) -> None:
        with self._lock:
            self._channel.close()
            while self._fds:
                os.close(self._fds.pop())
        try:
            self._keeper.wait(_ANSWER_SECONDS)
        except subprocess.TimeoutExpired:
            self._keeper.kill()

    def _receive(self) -> list[int]:
        _, fds, _, _ = socket.recv_fds(self._channel, 1, 2)
        if not fds:
            raise OSError(ENOTSUP, "the sandbox has no network: check that user namespaces work")
        for fd in fds:
            os.set_inheritable(fd, False)
        return fds


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def loopback_listeners(tables: Path = Path("/proc/net")) -> set[Endpoint]:
    """Return where on loopback something listens. By default that is in the user's network."""
    bound = (_endpoint(row[1]) for row in _rows(tables) if row[3] == _LISTENING)
    return {
        (address, port)
        for given, port in bound
        for address in _EVERY_ADDRESS.get(given, (given,))
        if ip_address(address).is_loopback
    }


def _rows(tables: Path) -> Iterator[list[str]]:
    for name in ("tcp", "tcp6"):
        with contextlib.suppress(FileNotFoundError):  # IPv6 may be off
            yield from map(str.split, (tables / name).read_text().splitlines()[1:])


def _endpoint(field: str) -> Endpoint:
    """Parse an address as the kernel lists it: in hex, as words in the machine's byte order."""
    digits, _, port = field.partition(":")
    words = (int(digits[at : at + 8], 16) for at in range(0, len(digits), 8))
    address = ip_address(b"".join(word.to_bytes(4, sys.byteorder) for word in words))
    return str(getattr(address, "ipv4_mapped", None) or address), int(port, 16)
