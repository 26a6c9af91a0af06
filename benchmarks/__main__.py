"""`python -m benchmarks [NAME...]` prints the table of docs/speed.md. Run it on an idle machine."""

import importlib
import sys

SUITES = (
    "texture",
    "cross_validation",
    "reading",
    "films",
    "transforms",
    "networks",
    "interfaces",
    "serving",
)


def main(suites: list[str]) -> None:
    print("| Job | Peer | Pleura | Peer's | Ratio | Target |")
    print("| --- | --- | --- | --- | --- | --- |")
    for suite in suites:
        for row in importlib.import_module(f"benchmarks.{suite}").compare():
            ours, theirs = (_shown(value, row.unit) for value in (row.ours, row.theirs))
            missed = ", missed" if row.target and row.ratio < row.target else ""
            target = f"{row.target:.2g}x{missed}" if row.target else ""
            cells = (row.job, row.peer, ours, theirs, f"{row.ratio:.3g}x", target)
            print(f"| {' | '.join(cells)} |", flush=True)


def _shown(value: float, unit: str) -> str:
    return f"{value * 1000:.3g} ms" if unit == "s" and value < 1 else f"{value:.3g} {unit}"


if __name__ == "__main__":
    main(sys.argv[1:] or list(SUITES))
