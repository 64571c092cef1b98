"""Confines this process without namespaces: Landlock for files, and seccomp for what Landlock leaves open."""

import ctypes
import errno
import os
import signal
import struct
from pathlib import Path

from . import seccomp
from .seccomp import Refuse, system_call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_RIGHTS_IN_ABI = {1: 13, 2: 14, 3: 15, 4: 15}  # How many there are; 16 from then on.
_SCOPES_ABI, _SOCKET_AND_SIGNAL_SCOPES = 6, 0b11

_PR_SET_PDEATHSIG, _CAPABILITY_VERSION = 1, 0x20080522
_F_SETOWN, _F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 8, 15, 0x8901, 0x8902

_READABLE = (
    *("/dev/random", "/dev/urandom", "/dev/zero", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/self"),
    "/sys/fs/cgroup",  # DuckDB fails if it can see its limits there and cannot read them.
)

_BEYOND_LANDLOCK = [
    # Landlock does not guard a file's metadata. Changes succeed and do nothing, so that shutil.copy still works.
    # Setting a path's time to now must fail, though, or Path.touch concludes that the file exists.
    Refuse("utimensat", error=0, argument=1, value=0),
    Refuse("utimensat", argument=2, value=0),
    Refuse("chmod fchmod fchmodat fchmodat2 chown fchown fchownat lchown utime utimes utimensat futimesat", error=0),
    Refuse("setxattr lsetxattr fsetxattr setxattrat getxattr lgetxattr getxattrat file_setattr", errno.ENOTSUP),
    Refuse("removexattr lremovexattr fremovexattr removexattrat", errno.ENOTSUP),
    *(Refuse("ioctl", errno.ENOTTY, argument=1, mask=0xFF00, value=ord(family) << 8) for family in "fX"),  # chattr
    Refuse("inotify_add_watch fanotify_init"),
    Refuse("mq_open mq_unlink msgctl msgget msgrcv msgsnd semctl semget semop semtimedop shmat shmctl shmget"),
    # Other processes of the same user are not to be slowed or limited. Process 0 is the caller.
    Refuse("prlimit64", argument=0, unless=True),
    # Libraries tune their own threads with these, and ZeroMQ aborts on a failure: they too do nothing.
    Refuse("sched_setaffinity sched_setattr sched_setparam sched_setscheduler setpriority ioprio_set", error=0),
    Refuse("setsid setpgid"),  # The supervisor ends the process group, so nothing may leave it.
]
_NO_TRUNCATING = [
    Refuse("truncate"),
    Refuse("openat2", errno.ENOSYS),
    *(
        Refuse(call, errno.EACCES, argument=flags_at, mask=os.O_TRUNC | 3, value=os.O_TRUNC | not_for_writing)
        for call, flags_at in (("open", 1), ("openat", 2))
        for not_for_writing in (0, 3)
    ),
]
_NO_SIGNALS = [
    Refuse("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal"),
    *(Refuse("fcntl", argument=1, value=command) for command in (_F_SETOWN, _F_SETOWN_EX)),
    *(Refuse("ioctl", argument=1, value=request) for request in (_FIOSETOWN, _SIOCSPGRP)),
]


def abi_version() -> int:
    try:
        return system_call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError as error:
        raise SystemExit(f"this system does not offer Landlock: {os.strerror(error.errno or 0)}") from None


def confine(readable: list[str], writable: list[str], abi: int) -> None:
    """What an older `abi` cannot limit to the sandbox is refused altogether."""
    every_right = (1 << _RIGHTS_IN_ABI.get(abi, 16)) - 1
    attributes = struct.pack("QQQ", every_right, 0, _SOCKET_AND_SIGNAL_SCOPES if abi >= _SCOPES_ABI else 0)
    ruleset = system_call(_CREATE_RULESET, attributes, len(attributes), 0)
    for path in (*readable, *_READABLE):
        _allow(ruleset, path, _READ)
    for path in (*writable, os.devnull):
        _allow(ruleset, path, every_right)
    seccomp.forbid_new_privileges()
    system_call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)

    system_call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))  # Root gives up its powers.
    seccomp.libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))  # In case the supervisor is killed.
    seccomp.install(
        _BEYOND_LANDLOCK
        + ([] if every_right & _TRUNCATE else _NO_TRUNCATING)
        + ([] if abi >= _SCOPES_ABI else _NO_SIGNALS)
    )


def _allow(ruleset: int, path: str, rights: int) -> None:
    if not Path(path).exists():
        return
    fd = os.open(path, os.O_PATH)
    rule = struct.pack("=Qi", rights if Path(path).is_dir() else rights & _FOR_FILES, fd)
    system_call(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
    if not path.startswith("/proc/"):  # Linux makes a closed entry there anew, and the rule would not match it.
        os.close(fd)
