"""The warm heap: fresh pages are slow in virtual machines, which flatters who allocates least."""

import os
import platform
import sys

# These make malloc serve every size from one heap of huge pages, and never give memory back.
_TUNABLES = {"mmap_max": 0, "trim_threshold": 2**36, "arena_max": 1, "hugetlb": 1}


def restart_warm() -> None:
    """Replaces this process by one whose malloc keeps its memory, unless the user has tuned it."""
    if platform.libc_ver()[0] == "glibc" and "GLIBC_TUNABLES" not in os.environ:
        tunables = ":".join(f"glibc.malloc.{name}={value}" for name, value in _TUNABLES.items())
        os.execve(sys.executable, sys.orig_argv, os.environ | {"GLIBC_TUNABLES": tunables})
