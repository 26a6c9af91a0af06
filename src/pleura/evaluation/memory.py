"""Telling at the start, and not by a crash hours later, that a cohort is too large to fit."""

import os

from pleura.errors import CohortError
from pleura.recipes.recipe import Recipe

# Each fold that runs holds its training rows about this many times, as it scales and solves them.
COPIES_A_FOLD = 4


def check_memory(scans: int, recipe: Recipe, folds_at_once: int) -> None:
    """At one row a scan, which is the least. A network's pictures stay on disk."""
    table = 4 * scans * len(recipe.feature_names()) * (1 + len(recipe.augmentations()))
    needed, there = table * (1 + COPIES_A_FOLD * folds_at_once), physical_memory()
    if there and needed > there:
        advice = "--jobs 1, " * (folds_at_once > 1)
        raise CohortError(
            f"Fitting {recipe.name} to {scans:,} scans would take about {needed / 1e9:.0f} GB of "
            f"memory, and this machine has {there / 1e9:.0f}. Use {advice}a larger machine or a "
            "sample of the patients. `predict` and `features` have no such limit."
        )


def physical_memory() -> int | None:
    """None on Windows."""
    if not hasattr(os, "sysconf"):
        return None
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
