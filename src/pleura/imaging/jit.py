"""Numba's compiler, with a notice while it works and a disk cache that is allowed to fail."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, update_wrapper
from typing import Any, TypeVar, cast

from numba import njit, typeof
from numba.core import event
from numba.extending import typeof_impl

Function = TypeVar("Function", bound=Callable[..., Any])

NOTICE = "Compiling for this computer. Only a first run does this; it can take 30 seconds."


def compiled(function: Function, **options: object) -> Function:
    """Compile on first use, keep the code on disk if that is possible, and release the GIL."""
    return cast(Function, update_wrapper(_Kernel(function, options), function))


class _Kernel:
    """Numba raises an error if it cannot write its cache. We then go on without one."""

    disk_works = True

    def __init__(self, function: Callable[..., Any], options: dict[str, object]) -> None:
        self._cached = self._uncached = njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # There is no folder to write to.
            self._cached = njit(nogil=True, cache=True, **options)(function)

    @property
    def dispatcher(self) -> Any:
        return self._cached if _Kernel.disk_works else self._uncached

    def __call__(self, *arguments: object, **keywords: object) -> object:
        try:
            return self.dispatcher(*arguments, **keywords)
        except OSError:
            _Kernel.disk_works = False
            return self._uncached(*arguments, **keywords)


typeof_impl.register(_Kernel, lambda kernel, _: typeof(kernel.dispatcher))  # For calls in kernels.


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
