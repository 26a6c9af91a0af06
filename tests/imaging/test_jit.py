import os
import subprocess
import sys

from pleura.imaging.jit import NOTICE

SCRIPT = """
import sys
import numpy as np
from pleura.imaging.jit import compiled

def doubled(values):
    return values + values

doubled.__module__ = sys.argv[1]
doubled = compiled(doubled)
print(doubled(np.arange(3)).tolist(), doubled(1.5), "scipy.linalg" in sys.modules)
"""


def run_kernel(folder, module):
    if not (script := folder / "kernel.py").exists():
        script.write_text(SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    command = [sys.executable, script, module]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=environment)


def test_only_the_first_run_announces_a_compile_and_later_ones_skip_the_compiler(tmp_path):
    first, second = (run_kernel(tmp_path, "pleura.imaging.jit") for _ in range(2))
    assert (first.stderr, second.stderr) == (f"{NOTICE}\n", "")
    assert (first.stdout, second.stdout) == ("[0, 2, 4] 3.0 True\n", "[0, 2, 4] 3.0 False\n")


def test_the_users_own_kernels_are_not_announced(tmp_path):
    assert run_kernel(tmp_path, "__main__").stderr == ""
