"""Numba's compiler, with a notice while it works and a quicker start once it has."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, ParamSpec, TypeVar

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

NOTICE = "Compiling for this computer. Only a first run does this; it can take 30 seconds."


def compiled(
    function: Callable[Parameters, Result], **options: object
) -> Callable[Parameters, Result]:
    """Compile on first use, keep the code on disk, and release the GIL."""
    dispatcher = njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # With no folder to write to, each process compiles anew.
        dispatcher._cache = _CodeCache(function)
    return dispatcher


class _CodeCache(FunctionCache):
    """Numba's own sets up the whole compiler, and imports SciPy, before it loads any code.

    That is a third of a short command, and finished code needs only the memory allocator.
    """

    def load_overload(self, signature: object, context: object) -> object:
        # These are Numba's internals. Should they change, its own way is only slower.
        with suppress(AttributeError, TypeError, OSError):
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        return super().load_overload(signature, context)

    def save_overload(self, signature: object, code: object) -> None:
        with suppress(OSError):  # A full disk costs only another compile.
            super().save_overload(signature, code)


class _Announcer(event.Listener):
    """Numba sends this event only for code that it did not find in a cache."""

    def on_start(self, compiling: Any) -> None:
        if str(compiling.data["dispatcher"].py_func.__module__).startswith("pleura."):
            _announce_once()

    def on_end(self, compiling: Any) -> None:
        pass


@cache
def _announce_once() -> None:
    print(NOTICE, file=sys.stderr, flush=True)


event.register("numba:compile", _Announcer())
