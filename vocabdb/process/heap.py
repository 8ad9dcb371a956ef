"""Tunes the memory allocator. That affects the whole process, so only the command line and the workers do it."""

import ctypes
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """Tell the allocator to keep freed memory for reuse, and not to return it to the operating system.

    A task frees megabytes and soon needs them again. Handing them back would cost a page fault for each 4 KB. Arrow and
    NumPy follow this only if they are imported afterwards.
    """
    _have_arrow_use_malloc()
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # the kernel would clear 2 MB for each short-lived array
    _set_in_glibc(_M_MMAP_THRESHOLD, 32 << 20)
    _set_in_glibc(_M_TRIM_THRESHOLD, 64 << 20)


def share_one_heap() -> None:
    """Make all threads, Arrow's too, share one malloc heap. It must be called before Arrow is imported.

    In a long `sync`, separate heaps would each grow to their own peak.
    """
    _have_arrow_use_malloc()
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")  # for the workers that start later
    _set_in_glibc(_M_ARENA_MAX, 1)


def _have_arrow_use_malloc() -> None:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own allocator ignores glibc's settings


def _set_in_glibc(parameter: int, value: int) -> None:
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(parameter, value)
