"""The renames that `os` lacks. Each returns False where the system or the file system cannot do it."""

import ctypes
import errno
import os
import sys

_AT_FDCWD = -100


def exchange(one: str, other: str) -> bool:
    return _rename(one, other, linux_flag=2, mac_flag=2)


def rename_if_absent(source: str, target: str) -> bool:
    return _rename(source, target, linux_flag=1, mac_flag=4)


def _rename(source: str, target: str, linux_flag: int, mac_flag: int) -> bool:
    libc = ctypes.CDLL(None, use_errno=True)
    old, new = os.fsencode(source), os.fsencode(target)
    if sys.platform == "darwin":
        failed = libc.renamex_np(old, new, mac_flag)
    elif hasattr(libc, "renameat2"):
        failed = libc.renameat2(_AT_FDCWD, old, _AT_FDCWD, new, linux_flag)
    else:
        return False
    if failed and (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(code, os.strerror(code), target)
    return not failed
