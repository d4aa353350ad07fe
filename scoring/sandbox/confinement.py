"""A process gives up, for good, all but computing and using the pipes that it has."""

import ctypes
import errno
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

_ALLOWED_CALLS = (
    *("read", "write", "close", "exit", "exit_group", "restart_syscall"),
    *("brk", "mmap", "mprotect", "mremap", "munmap", "madvise"),
    *("rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "futex", "getrandom"),
    *("clock_gettime", "clock_nanosleep", "gettimeofday", "nanosleep"),
    *("getcpu", "getpid", "gettid", "sched_yield"),
)
_PR_SET_PDEATHSIG = 1


def confine() -> None:
    """Import everything first. Afterwards, every other system call fails. Needs no privileges."""
    if sys.platform != "linux":
        raise OSError("it needs Linux")
    import resource

    import pyseccomp

    # It ends with its parent, and is the first to go if the machine runs out of memory.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    # A core dump would put hidden clips on the disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
    rules.set_attr(pyseccomp.Attr.CTL_TSYNC, 1)  # for every thread
    for call in _ALLOWED_CALLS:
        rules.add_rule(pyseccomp.ALLOW, call)
    rules.load()

    # Some emulated kernels accept a filter and then ignore it.
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except PermissionError:
        return
    raise OSError("the kernel does not enforce its seccomp filter")
