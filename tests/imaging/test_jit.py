import os
import subprocess
import sys

import pytest

from pleura.imaging.jit import NOTICE

SCRIPT = """
import sys
from pleura.imaging.jit import compiled

def kernel(function):
    function.__module__ = sys.argv[1]
    return compiled(function)

exec(sys.argv[2])

@kernel
def doubled(value):
    return value + value

@kernel
def quadrupled(value):
    return doubled(doubled(value))

print(quadrupled(3), doubled(value=1.5))
"""


def run_kernels(folder, module="pleura.imaging.jit", first=""):
    """What the kernels printed on standard error. Their results are checked."""
    if not (script := folder / "kernel.py").exists():
        script.write_text(SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    command = [sys.executable, "-B", script, module, first]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.stdout == "12 3.0\n", done.stderr
    return done.stderr


def test_only_the_first_run_compiles_and_says_so(tmp_path):
    assert [run_kernels(tmp_path) for _ in range(2)] == [f"{NOTICE}\n", ""]


def test_the_users_own_kernels_are_not_announced(tmp_path):
    assert run_kernels(tmp_path, "__main__") == ""


def test_a_full_disk_does_not_stop_a_kernel(tmp_path):
    pytest.importorskip("resource")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))"
    assert run_kernels(tmp_path, first=full) == f"{NOTICE}\n"
    assert not list(tmp_path.rglob("*.nbc"))


def test_having_no_folder_to_write_to_does_not_stop_a_kernel(tmp_path):
    # Numba tests a folder by making a temporary file in it.
    read_only = "import tempfile; tempfile.TemporaryFile = lambda **_: open(sys.argv[0], 'x')"
    assert run_kernels(tmp_path, first=read_only) == f"{NOTICE}\n"
    assert not list(tmp_path.rglob("*.nbc"))
