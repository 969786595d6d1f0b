"""Builds the seccomp filter of a preview, which refuses the calls that reach past its mounts.

A read-only mount does not stop a connection to a Unix socket, and neither a virtual machine's
sockets nor the kernel's keyrings belong to a namespace.
"""

import errno
import platform
import socket
import struct

# The kernel's name for the architecture; socket; socketpair; add_key, request_key and keyctl.
_MACHINES = {
    "x86_64": (0xC000003E, 41, 53, (248, 249, 250)),
    "aarch64": (0xC00000B7, 198, 199, (217, 218, 219)),
}
_IO_URING_SETUP = 425  # a ring can open sockets without the call
_X32_CALLS = 0x40000000
_AF_NETLINK = 16
_SOCKET_TYPE_MASK = 0xF

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24  # in `seccomp_data`
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM

_Instruction = tuple[int, int, int, int]  # code, jump if true, jump if false, operand


def seccomp_filter() -> bytes:
    """Return the filter as bubblewrap takes it. Raises `OSError` on a machine that has none."""
    if (machine := platform.machine()) not in _MACHINES:
        raise OSError(errno.ENOTSUP, f"there is no preview for {machine} processors yet")
    architecture, open_socket, open_pair, key_calls = _MACHINES[machine]
    refuse = (_RETURN, 0, 0, _REFUSE)
    families = _allow_only(socket.AF_INET, socket.AF_INET6, _AF_NETLINK)
    # One of a pair of datagram sockets could still send to any address.
    types = [
        (_AND, 0, 0, _SOCKET_TYPE_MASK),
        *_allow_only(socket.SOCK_STREAM, socket.SOCK_SEQPACKET),
    ]
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, architecture),
        refuse,
        (_LOAD, 0, 0, _NUMBER),
        (_IF_AT_LEAST, 0, 1, _X32_CALLS),
        refuse,
        *(step for call in (*key_calls, _IO_URING_SETUP) for step in _when(call, [refuse])),
        *_when(open_socket, [(_LOAD, 0, 0, _FIRST_ARGUMENT), *families]),
        *_when(open_pair, [(_LOAD, 0, 0, _SECOND_ARGUMENT), *types]),
        (_RETURN, 0, 0, _ALLOW),
    ]
    return b"".join(struct.pack("=HBBI", *step) for step in program)


def _when(value: int, steps: list[_Instruction]) -> list[_Instruction]:
    return [(_IF_EQUAL, 0, len(steps), value), *steps]


def _allow_only(*values: int) -> list[_Instruction]:
    allowing = (step for value in values for step in _when(value, [(_RETURN, 0, 0, _ALLOW)]))
    return [*allowing, (_RETURN, 0, 0, _REFUSE)]
