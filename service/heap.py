"""Sets up the allocators so that `canaryloop.service.memory` can return freed memory."""

import ctypes
import os
import platform

# From glibc's malloc.h.
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Make all threads allocate from glibc's main heap, the only one that a trim shrinks in full.

    Call it before Arrow is imported or a store is opened. Both start threads, and a heap that one has made stays in
    use. Threads gain little from heaps of their own, since the GIL makes them queue.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    # `set_memory_pool` would not reach what Arrow allocates by itself.
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
