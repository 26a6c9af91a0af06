"""`python -m benchmarks [NAME...]` prints the table of docs/speed.md. Run it on an idle machine."""

import multiprocessing
import os
import sys
import tempfile
import time

from benchmarks.timing import HEADER, print_suite

SUITES = (
    "start_up",
    "recipes",
    "commands",
    "real_scans",
    "serving",
    "texture",
    "texture_libraries",
    "films",
    "transforms",
    "networks",
    "cross_validation",
    "reading",
)
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def main(suites: list[str]) -> int:
    if unknown := set(suites) - set(SUITES):
        sys.exit(f"There is no suite {min(unknown)}. Choose from {', '.join(SUITES)}.")
    os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("BENCHMARK_INPUTS", scratch)
        failed = [suite for suite in suites if not _run_apart(suite)]
    if failed:
        print(f"These suites failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def _run_apart(suite: str) -> bool:
    """In a process of its own, so that not even a peer's crash loses the other suites."""
    start = time.perf_counter()
    process = multiprocessing.get_context("spawn").Process(target=print_suite, args=(suite,))
    process.start()
    process.join()
    print(f"{suite} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return process.exitcode == 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(SUITES)))
