"""Sets up the C library's allocator for large messages that pass between threads."""

import ctypes

# These are the numbers of `mallopt`'s parameters in glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8

_SETTINGS = {
    # Each of gRPC's threads would keep the memory that it has freed in an arena of its own.
    _ARENA_MAX: 1,
    # Larger blocks return to the system at once. By default the heap gets those of up to 32 MiB.
    _MMAP_THRESHOLD: 2 << 20,
    # With less, the heap would shrink and grow again for each export.
    _TRIM_THRESHOLD: 8 << 20,
}


def tune_allocator() -> None:
    """Call it before gRPC starts its threads. A C library without `mallopt` is left as it is."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for parameter, value in _SETTINGS.items():
            mallopt(parameter, value)
