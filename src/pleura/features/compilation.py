"""How the texture kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

from pleura.imaging.jit import compiled

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_SOURCES_CHECKSUM = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)


def kernel(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Compile on first use, with exact arithmetic, and release the GIL."""
    return _compile(function, fastmath=False)


def reduction_kernel(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """A kernel that may reorder its sums, which lets it use vectors."""
    return _compile(function, fastmath={"reassoc", "contract"})


def _compile(
    function: Callable[Parameters, Result], *, fastmath: bool | set[str]
) -> Callable[Parameters, Result]:
    # Numba only notices edits to a kernel's own file, not to the kernels that it calls. Cache
    # files are named after the function, so this makes an edit anywhere in the folder count.
    function.__qualname__ += f"_{_SOURCES_CHECKSUM:08x}"
    return compiled(function, fastmath=fastmath, error_model="numpy", no_cfunc_wrapper=True)
