"""Taking in the scans to learn from, so that every bad file is named, and named early."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from pleura.cohorts.cohort import Cohort, Entry
from pleura.cohorts.subjects import WAYS_TO_NAME_PATIENTS
from pleura.errors import Abstention, CohortError, ScanError, listing
from pleura.evaluation.audit.glance import MOST_SURVEYED, Glance, Glancer, even_sample
from pleura.evaluation.audit.near_copies import Seen, find_near_copies
from pleura.evaluation.extraction import Extractor, check_fit
from pleura.evaluation.measurements import Taken, take_each
from pleura.evaluation.opening import Opened, open_each, usual_modality
from pleura.evaluation.roster import Roster
from pleura.evaluation.scan_work import each_scan
from pleura.runner import Runner
from pleura.scans.scan import Modality

Failure = tuple[Entry, ScanError]


class Intake:
    """Opens every file at once, which is quick. Scans are then known by their place in line."""

    def __init__(
        self, cohort: Cohort, test: Cohort | None, runner: Runner, *, skip_bad: bool = False
    ) -> None:
        for data in filter(None, (cohort, test)):
            if not all(entry.subject or entry.problems for entry in data):
                raise CohortError(f"{data.name} has no patient ids.\n{WAYS_TO_NAME_PATIENTS}")
        self._entries, self._training = [*cohort, *(test or ())], len(cohort)
        self._runner, self._skip_bad = runner, skip_bad
        self._usable: dict[int, Opened] = {}
        self._failures: dict[int, ScanError] = {}
        self._glances: dict[int, Glance] = {}
        self._near_copies: list[tuple[str, str]] = []
        for index, outcome in enumerate(open_each(self._entries, runner)):
            if isinstance(outcome, ScanError):
                self._failures[index] = outcome
            else:
                self._usable[index] = outcome

    @property
    def usable(self) -> list[int]:
        return list(self._usable)

    @property
    def failures(self) -> list[Failure]:
        return [(self._entries[index], self._failures[index]) for index in sorted(self._failures)]

    @property
    def numbers(self) -> dict[tuple[Path, int | None], str]:
        """What a report calls each entry, by its path and row, so that it need name no file."""
        return {
            (entry.path, entry.row): ("test " if index >= self._training else "")
            + (f"row {entry.row}" if entry.row else f"scan {index + 1}")
            for index, entry in enumerate(self._entries)
        }

    @property
    def digests(self) -> dict[int, str]:
        """Of the usable scans' content."""
        return {index: scan.digest for index, scan in self._usable.items()}

    def header_modality(self) -> Modality | None:
        return usual_modality(scan for i, scan in self._usable.items() if i < self._training)

    def admit(self, modality: Modality, stated: Modality | None = None) -> None:
        """Fail the scans whose headers rule them out, and glance at the rest."""
        for index, scan in list(self._usable.items()):
            try:
                check_fit(self._entries[index].name, scan.modality or stated, scan.unfit, modality)
            except ScanError as error:
                self._fail(index, error)
        self._glance(Glancer(modality, self._runner.cache))

    def stop_if_bad(self, extractor: Extractor, done: Sequence[int] = ()) -> None:
        """Once one file is bad, only decode the rest, to name them all without the long work."""
        if self._skip_bad or not self._bad():
            return
        rest = sorted(self._usable.keys() - set(done))
        decode = partial(_decode, extractor)
        outcomes = each_scan(decode, self._at(rest), self._runner, "Looking for bad scans")
        for index, outcome in zip(rest, outcomes, strict=True):
            if isinstance(outcome, ScanError):
                self._fail(index, outcome)
        raise bad_files(self._bad())

    def extract(self, extractor: Extractor) -> dict[int, Taken]:
        taken: dict[int, Taken] = {}
        with closing(take_each(extractor, self._at(self.usable), self._runner)) as outcomes:
            for index, outcome in zip(self.usable, outcomes, strict=True):
                if isinstance(outcome, Taken):
                    taken[index] = outcome
                    continue
                self._fail(index, outcome)
                if not (self._skip_bad or isinstance(outcome, Abstention)):
                    break
        self.stop_if_bad(extractor, list(taken))
        return taken

    def roster(self) -> Roster:
        external = [index >= self._training for index in self._usable]
        if all(external):
            raise bad_files(self.failures, "None of the scans can be used:")
        digests = [scan.digest for scan in self._usable.values()]
        patients = [scan.patient for scan in self._usable.values()]
        glances = [self._glances[index] for index in self._usable if index in self._glances]
        entries = self._at(self.usable)
        return Roster.build(entries, digests, external, patients, glances, self._near_copies)

    def _glance(self, glancer: Glancer) -> None:
        indices, digests = self.usable, self.digests
        training = [index for index in indices if index < self._training]
        labels = [entry.label for entry in self._at(training)]
        places = even_sample(labels, [digests[index] for index in training], MOST_SURVEYED)
        surveyed = {training[place] for place in places}
        columns = list(digests.values()), [index in surveyed for index in indices]
        outcomes = each_scan(
            glancer.glance, self._at(indices), self._runner, "Glancing at scans", *columns
        )
        for index, outcome in zip(indices, outcomes, strict=True):
            if isinstance(outcome, ScanError):
                self._fail(index, outcome)
            else:
                self._glances[index] = outcome
        seen = [Seen(self._entries[i], digests[i], glance) for i, glance in self._glances.items()]
        self._near_copies = find_near_copies(seen, glancer)

    def _at(self, indices: Sequence[int]) -> list[Entry]:
        return [self._entries[index] for index in indices]

    def _fail(self, index: int, error: ScanError) -> None:
        self._failures[index] = error
        del self._usable[index]

    def _bad(self) -> list[Failure]:
        """A recipe's abstention is part of how it does, not a fault in the data."""
        return [failure for failure in self.failures if not isinstance(failure[1], Abstention)]


def _decode(extractor: Extractor, entry: Entry) -> None:
    extractor.view_entry(entry)


def bad_files(failures: Sequence[Failure], heading: str = "") -> CohortError:
    usual = "These scans cannot be used. Mend or remove them, or leave them out with --skip-bad:"
    lines = [f"{entry.place}: {error.reason}" for entry, error in failures]
    return CohortError(listing(heading or usual, lines))
