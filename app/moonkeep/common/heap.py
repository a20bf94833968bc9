"""Keeps garbage collections short, and makes glibc return freed memory to the operating system."""

import ctypes
import gc
import sys

_M_ARENA_MAX = -8
_OLDEST_GENERATION = 2
_MAX_UNFROZEN_OBJECTS = 10_000


def freeze_long_lived_objects() -> None:
    """Exempt all objects from garbage collection: now, and whenever a full collection leaves many.

    Reference counting still frees them. A full collection of a large store or import would delay a prompt.
    """

    def freeze_survivors(phase: str, info: dict[str, int]) -> None:
        is_full_collection_over = phase == "stop" and info["generation"] == _OLDEST_GENERATION
        if is_full_collection_over and len(gc.get_objects()) > _MAX_UNFROZEN_OBJECTS:
            gc.freeze()

    gc.freeze()
    gc.set_threshold(2000, 1, 1)  # so that each collection examines few objects
    gc.callbacks.append(freeze_survivors)


def use_single_heap() -> None:
    """Call before starting threads: `trim_heap` cannot shrink the heaps that glibc creates for them."""
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Call after a burst of work: glibc keeps the pages of freed temporary buffers."""
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
