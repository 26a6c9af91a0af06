"""Check that Pleura installs without a compiler: `make wheels`.

For each system and Python, uv resolves the dependencies from wheels alone. Nothing is installed.
"""

import os
import subprocess
import sys
import tomllib
from itertools import product
from pathlib import Path

from uv import find_uv_bin

PROJECT = Path(__file__).parents[1] / "pyproject.toml"
SYSTEMS = (
    "x86_64-pc-windows-msvc",
    "aarch64-apple-darwin",
    "x86_64-apple-darwin",
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
)
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
EXTRAS = tuple(
    tomllib.loads(PROJECT.read_text("utf-8"))["project"]["optional-dependencies"].keys() - {"dev"}
)
OLDEST_MACOS = "14.0"


def resolve(system: str, python: str, extras: tuple[str, ...]) -> subprocess.CompletedProcess[str]:
    command = [find_uv_bin(), "pip", "compile", str(PROJECT), "--only-binary", ":all:"]
    command += ["--python-platform", system, "--python-version", python]
    command += ["--no-header", "--no-annotate", *(f"--extra={extra}" for extra in extras)]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)


def without_wheels(system: str, python: str) -> set[str]:
    if resolve(system, python, EXTRAS).returncode == 0:
        return set()
    if resolve(system, python, ()).returncode:
        return {"core"}
    return {x for x in EXTRAS if resolve(system, python, (x,)).returncode} or {"all together"}


def known_gaps(system: str, python: str) -> set[str]:
    """What the README says has no wheels."""
    if system == "x86_64-apple-darwin":
        return {"core"} if python == "3.14" else {"deep"}  # ONNX Runtime, and PyTorch.
    return {"node"} if python == "3.14" else set()  # pyjpegls, which highdicom requires.


if __name__ == "__main__":
    surprises = 0
    for system, python in product(SYSTEMS, PYTHONS):
        missing = without_wheels(system, python)
        surprises += (surprise := missing != known_gaps(system, python))
        verdict = f"no wheels for {', '.join(sorted(missing))}" if missing else "ok"
        print(f"{system:<24}{python}  {verdict}", "(not as the README says)" if surprise else "")
    sys.exit(1 if surprises else 0)
