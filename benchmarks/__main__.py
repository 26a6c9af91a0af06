"""`python -m benchmarks [--headline] [SUITE...]` prints a table. Run it on an idle machine.

Every row is printed as it is measured, and then the headline rows again, which docs/speed.md keeps.
With `--headline`, only those are printed, and the suites that have none are not run.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import HEADER, run_suite

# Each suite, with a pattern for the jobs of its headline rows.
SUITES = {
    "start_up": "xray-pneumonia",
    "recipes": r"(entropy`|tree`|`auto`, a large clip|lda`, a small).*Python|CT series",
    "commands": "`(predict|evaluate)`, .*clips(, like for like)?:",
    "real_scans": None,
    "serving": None,
    "texture": r"Texture features, \d",
    "texture_libraries": None,
    "films": None,
    "transforms": None,
    "networks": r"xray-chest.*(?<!2500): (Python|the command)|through .*(-cnn`|embedding)$",
    "cross_validation": None,
    "reading": None,
    "training": ".",
}
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--headline", action="store_true", help="print only the headline rows")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"There is no suite {min(unknown)}. Choose from {', '.join(SUITES)}.")
    suites = options.suites or [name for name in SUITES if SUITES[name] or not options.headline]
    os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
    if not options.headline:
        print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("BENCHMARK_INPUTS", scratch)
        (headlines := Path(scratch, "headlines.md")).touch()
        failed = [name for name in suites if not _run_apart(name, headlines, options.headline)]
        if rows := headlines.read_text():
            print(f"\nThe headline rows:\n\n{HEADER}\n{rows}", end="")
    if failed:
        print(f"These suites failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def _run_apart(suite: str, headlines: Path, quiet: bool) -> bool:
    """In a process of its own, so that not even a peer's crash loses the other suites."""
    start, spawn = time.perf_counter(), multiprocessing.get_context("spawn")
    process = spawn.Process(target=run_suite, args=(suite, SUITES[suite], headlines, quiet))
    process.start()
    process.join()
    print(f"{suite} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return process.exitcode == 0


if __name__ == "__main__":
    sys.exit(main())
