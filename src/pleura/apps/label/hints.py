"""What the scans themselves can tell a rater: which of them are near-duplicates."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from scipy.cluster.hierarchy import DisjointSet

from pleura.cohorts.cohort import Entry
from pleura.extraction.extractor import attempt, usual_modality
from pleura.extraction.near_duplicates import Previewer, Seen, find_near_duplicates
from pleura.scans.finding import grouped
from pleura.scans.reader import open_scan
from pleura.scans.scan import Modality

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
