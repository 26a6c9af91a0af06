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
from pleura.learning.design import evenly_scaled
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
    """Hints about the scans in `entries`, which it identifies by their indices."""

    def __init__(self, entries: Sequence[Entry], modality: Modality | None, runner: Runner) -> None:
        self.entries, self.modality, self._runner = entries, modality, runner
        self.duplicates: list[list[int]] | None = None
        """Sets of near-duplicates. None until the search has ended."""
        self._stopped = threading.Event()

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Look for near-duplicates in the background, so that labelling can begin at once."""
        thread = threading.Thread(target=self._find_duplicates, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopped.set()
            thread.join(_STOP_SECONDS)

    def informative_first(self, task: Task, rows: Mapping[str, Cells]) -> dict[int, str]:
        """Every index, with an empty note. The scans that most need a label come first."""
        answers = [task.answer(rows[entry.name], task.answers) for entry in self.entries]
        usable = {at: entry for at, entry in enumerate(self.entries) if not answers[at][-1]}
        places, features = scan_features(usable, self.modality, self._runner)
        order = informative_order(features, np.array([all(answers[at][:-1]) for at in places]))
        return dict.fromkeys([*(places[row] for row in order), *range(len(answers))], "")

    def doubted(self, task: Task, rows: Mapping[str, Cells]) -> dict[int, str]:
        """The indices of scans with doubted labels, the worst first, each with those labels."""
        names = [entry.name for entry in self.entries]
        answers = [task.answer(rows[name], task.answers) for name in names]
        answered = {at: self.entries[at] for at, a in enumerate(answers) if any(a) and not a[-1]}
        if (count := len(answered)) < FEWEST_LABELS:
            raise CohortError(f"--doubts needs {FEWEST_LABELS} labels, and there are {count}.")
        places, features = scan_features(answered, self.modality, self._runner)
        patients = text_codes([rows[names[at]]["subject"] or names[at] for at in places])
        found, graded = [], task.kind == "score"
        for number, column in enumerate(task.columns):
            texts = [answers[at][number] for at in places]
            if known := [row for row, text in enumerate(texts) if text in task.choices]:
                labels = np.array([task.choices.index(texts[row]) for row in known])
                doubts = label_doubts(features[known], labels, patients[known], graded=graded)
                found += [
                    (doubt, places[row], f"{column} = {texts[row]}")
                    for row, doubt in zip(known, doubts, strict=True)
                    if doubt > 0
                ]
        by_scan = grouped(sorted(found, reverse=True), lambda one: one[1])
        return {group[0][1]: ", ".join(words for *_, words in group) for group in by_scan}

    def _find_duplicates(self) -> None:
        previewer = Previewer(self.modality or usual_modality(self.entries), self._runner.cache)

        def preview(entry: Entry) -> Seen:
            opened = open_scan(entry.content, modality=previewer.modality)
            return Seen(entry, opened.digest, previewer.preview(opened, False))

        seen = {}
        for place, entry in enumerate(self.entries):
            if self._stopped.is_set():
                return
            if isinstance(one := attempt(preview, entry), Seen) and not one.preview.blank:
                seen[place] = one
        same = DisjointSet(one.digest for one in seen.values())
        for pair in find_near_duplicates(list(seen.values()), previewer):
            same.merge(*pair)
        sets = grouped(seen, lambda place: same[seen[place].digest])
        self.duplicates = [places for places in sets if len(places) > 1]


def scan_features(
    entries: Mapping[int, Entry], modality: Modality | None, runner: Runner
) -> tuple[list[int], Matrix]:
    """The keys of the scans that `auto` can measure, and each one's mean feature vector."""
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
