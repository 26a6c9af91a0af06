"""What the scans themselves can tell a rater: duplicates, an order, and doubted labels."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pleura.apps.label.sheet import Cells
from pleura.apps.label.task import Task
from pleura.cohorts.cohort import Entry
from pleura.errors import CohortError
from pleura.extraction.extractor import Extracted, Extractor, attempt, usual_modality
from pleura.extraction.near_duplicates import Previewer, Seen, find_near_duplicates
from pleura.extraction.roster import text_codes
from pleura.learning.kernel_ridge import evenly_scaled
from pleura.learning.labelling import informative_order, label_doubts
from pleura.learning.ridge import Matrix
from pleura.recipes.auto import Auto
from pleura.runner import Runner
from pleura.scans.finding import grouped
from pleura.scans.reader import open_scan
from pleura.scans.scan import Modality

FEWEST_LABELS = 20
_STOP_SECONDS = 5


class Hints:
    """Worked out in the background, so that labelling can begin at once."""

    def __init__(self, entries: Sequence[Entry], modality: Modality | None, cached: bool) -> None:
        self.entries, self.modality, self._cached = entries, modality, cached
        self.duplicates: list[list[int]] | None = None
        """Sets of places in `entries`. None until the search has ended."""
        self._stopped = threading.Event()

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Look for near-duplicates while the block runs."""
        thread = threading.Thread(target=self._find_duplicates, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopped.set()
            thread.join(_STOP_SECONDS)

    def _find_duplicates(self) -> None:
        previewer = Previewer(self.modality or usual_modality(self.entries), self._cached)

        def look(entry: Entry) -> Seen:
            opened = open_scan(entry.content, modality=previewer.modality)
            return Seen(entry, opened.digest, previewer.preview(opened, False))

        seen = {}
        for place, entry in enumerate(self.entries):
            if self._stopped.is_set():
                return
            if isinstance(one := attempt(look, entry), Seen) and not one.preview.blank:
                seen[place] = one
        same = DisjointSet(one.digest for one in seen.values())
        for pair in find_near_duplicates(list(seen.values()), previewer):
            same.merge(*pair)
        sets = grouped(seen, lambda place: same[seen[place].digest])
        self.duplicates = [places for places in sets if len(places) > 1]


def scan_features(
    entries: Mapping[int, Entry], modality: Modality | None, runner: Runner
) -> tuple[list[int], Matrix]:
    """The keys of the scans that `auto` can measure, and each one's mean over its frames."""
    scans = list(entries.values())
    extractor = Extractor.without_model(Auto(), scans, modality)
    outcomes = zip(entries, extractor.extract_each(scans, runner), strict=True)
    means = {
        at: np.asarray(one.values).mean(axis=0)
        for at, one in outcomes
        if isinstance(one, Extracted)
    }
    if not means:
        raise CohortError("None of the scans can be measured. `pleura audit` says why.")
    return list(means), evenly_scaled(np.stack([*means.values()]), extractor.recipe.feature_names())


def informative_first(
    task: Task,
    entries: Sequence[Entry],
    rows: Mapping[str, Cells],
    modality: Modality | None,
    runner: Runner,
) -> dict[int, str]:
    """Every place in `entries`, with no note. Those that most need a label come first."""
    answers = [task.answer(rows[entry.name], task.answers) for entry in entries]
    usable = {at: entry for at, entry in enumerate(entries) if not answers[at][-1]}
    places, features = scan_features(usable, modality, runner)
    order = informative_order(features, np.array([all(answers[at][:-1]) for at in places]))
    return dict.fromkeys([*(places[row] for row in order), *range(len(entries))], "")


def doubted(
    task: Task,
    entries: Sequence[Entry],
    rows: Mapping[str, Cells],
    modality: Modality | None,
    runner: Runner,
) -> dict[int, str]:
    """The places in `entries` whose labels are doubted, the worst first, each with those labels."""
    answers = [task.answer(rows[entry.name], task.answers) for entry in entries]
    answered = {
        at: one for at, one in enumerate(entries) if any(answers[at]) and not answers[at][-1]
    }
    if len(answered) < FEWEST_LABELS:
        raise CohortError(f"--doubts needs {FEWEST_LABELS} labels, and there are {len(answered)}.")
    places, features = scan_features(answered, modality, runner)
    patients = text_codes([rows[entries[at].name]["subject"] or entries[at].name for at in places])
    found = []
    for number, column in enumerate(task.columns):
        texts = [answers[at][number] for at in places]
        if known := [row for row, text in enumerate(texts) if text in task.choices]:
            labels = np.array([task.choices.index(texts[row]) for row in known])
            doubts = label_doubts(
                features[known], labels, patients[known], graded=task.kind == "score"
            )
            found += [
                (doubt, places[row], f"{column} = {texts[row]}")
                for row, doubt in zip(known, doubts, strict=True)
                if doubt > 0
            ]
    by_scan = grouped(sorted(found, reverse=True), lambda one: one[1])
    return {group[0][1]: ", ".join(words for *_, words in group) for group in by_scan}
