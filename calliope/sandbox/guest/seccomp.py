"""Refuses the system calls that reach past a file-system sandbox. Linux on x86-64 and ARM64; no library needed."""

import ctypes
import errno
import os
import platform
import struct
from typing import NamedTuple

# The numbers on x86-64 and on ARM64, which lacks the oldest calls.
# fmt: off
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "add_key": (248, 217), "bind": (49, 200), "bpf": (321, 280), "capset": (126, 91), "chmod": (90, None),
    "chown": (92, None), "clone": (56, 220), "clone3": (435, 435), "connect": (42, 203), "fanotify_init": (300, 262),
    "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452), "fchown": (93, 55), "fchownat": (260, 54),
    "fcntl": (72, 25), "file_setattr": (469, 469), "fremovexattr": (199, 16), "fsetxattr": (190, 7),
    "futimesat": (261, None), "getxattr": (191, 8), "getxattrat": (464, 464), "inotify_add_watch": (254, 27),
    "io_uring_setup": (425, 425), "ioctl": (16, 29), "ioprio_set": (251, 30), "keyctl": (250, 219),
    "kill": (62, 129), "lchown": (94, None), "lgetxattr": (192, 9), "lremovexattr": (198, 15), "lsetxattr": (189, 6),
    "mq_open": (240, 180), "mq_unlink": (241, 181), "msgctl": (71, 187), "msgget": (68, 186), "msgrcv": (70, 188),
    "msgsnd": (69, 189), "open": (2, None), "openat": (257, 56), "openat2": (437, 437),
    "perf_event_open": (298, 241), "pidfd_send_signal": (424, 424), "prlimit64": (302, 261), "ptrace": (101, 117),
    "removexattr": (197, 14), "removexattrat": (466, 466), "request_key": (249, 218), "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240), "sched_setaffinity": (203, 122), "sched_setattr": (314, 274),
    "sched_setparam": (142, 118), "sched_setscheduler": (144, 119), "seccomp": (317, 277), "semctl": (66, 191),
    "semget": (64, 190), "semop": (65, 193), "semtimedop": (220, 192), "setns": (308, 268), "setpgid": (109, 154),
    "setpriority": (141, 140), "setsid": (112, 157), "setxattr": (188, 5), "setxattrat": (463, 463),
    "shmat": (30, 196), "shmctl": (31, 195), "shmget": (29, 194), "socket": (41, 198), "socketpair": (53, 199),
    "syslog": (103, 116), "tgkill": (234, 131), "tkill": (200, 130), "truncate": (76, 45), "unshare": (272, 97),
    "userfaultfd": (323, 282), "utime": (132, None), "utimensat": (280, 88), "utimes": (235, None),
}
# fmt: on
_LAST_REVIEWED_CALL = 469  # Later ones, and the x32 range, are answered as an older Linux would.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # Column above, and AUDIT_ARCH.

_LOAD, _AND, _IF_EQUAL, _IF_GREATER, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NUMBER_AT, _ARCH_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER, _ALL_THREADS = 38, 1, 1
_AF_UNIX, _SOCK_STREAM, _CLONE_NEWUSER = 1, 1, 0x10000000

libc = ctypes.CDLL(None, use_errno=True)


class Refuse(NamedTuple):
    """Fails these calls with `error`: always, or when (or unless) `argument & mask` is `value`."""

    calls: str
    error: int = errno.EPERM
    argument: int | None = None
    value: int = 0
    mask: int = 0xFFFFFFFF
    unless: bool = False


IN_EVERY_SANDBOX = [
    Refuse("socket", argument=0, value=_AF_UNIX, unless=True),
    Refuse("socketpair", argument=1, mask=0xF, value=_SOCK_STREAM, unless=True),  # A datagram can go to any address.
    Refuse("connect"),
    Refuse("io_uring_setup"),  # Its operations pass no filter.
    Refuse("add_key keyctl request_key"),  # The user's keyring may hold credentials.
    Refuse("bpf perf_event_open ptrace setns syslog unshare userfaultfd"),
    Refuse("clone", argument=0, mask=_CLONE_NEWUSER, value=_CLONE_NEWUSER),
    Refuse("clone3", errno.ENOSYS),  # A filter cannot see its flags; libc falls back to clone.
]
ONCE_LISTENING = [Refuse("socket bind")]


def install(rules: list[Refuse]) -> None:
    """Adds to the rules in force, for every thread and child, for good."""
    column, arch = _machine()
    program = [
        *(_step(_LOAD, _ARCH_AT), _step(_IF_EQUAL, arch, 1, 0), _step(_RETURN, _FAIL_WITH | errno.ENOSYS)),
        *(_step(_LOAD, _NUMBER_AT), _step(_IF_GREATER, _LAST_REVIEWED_CALL, 0, 1)),
        _step(_RETURN, _FAIL_WITH | errno.ENOSYS),
    ]
    for rule in rules:
        body = [_step(_RETURN, _FAIL_WITH | rule.error)]
        if rule.argument is not None:
            test = _step(_IF_EQUAL, rule.value, *((1, 0) if rule.unless else (0, 1)))
            body = [_step(_LOAD, _ARGUMENTS_AT + 8 * rule.argument), _step(_AND, rule.mask), test, *body]
        for name in rule.calls.split():
            if (number := _NUMBERS[name][column]) is not None:
                program += [_step(_LOAD, _NUMBER_AT), _step(_IF_EQUAL, number, 0, len(body)), *body]
    program.append(_step(_RETURN, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(program))
    forbid_new_privileges()
    system_call("seccomp", _SET_MODE_FILTER, _ALL_THREADS, struct.pack("HP", len(program), ctypes.addressof(code)))


def forbid_new_privileges() -> None:
    libc.prctl(*map(ctypes.c_ulong, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))


def system_call(call: str | int, *arguments: int | bytes | None) -> int:
    number = _NUMBERS[call][_machine()[0]] if isinstance(call, str) else call
    result: int = libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments)))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"system call {call}: {os.strerror(ctypes.get_errno())}")
    return result


def _machine() -> tuple[int, int]:
    if platform.machine() not in _MACHINES or struct.calcsize("P") != 8:
        raise SystemExit("it needs 64-bit Python on x86-64 or ARM64")
    return _MACHINES[platform.machine()]


def _step(operation: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, value)
