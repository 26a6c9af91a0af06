"""Each scan's class, its patient, and the scans that must stay on its side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pleura.cohorts.cohort import Cohort, Entry
from pleura.cohorts.spelling import folded
from pleura.cohorts.subjects import WAYS_TO_NAME_PATIENTS
from pleura.cohorts.targets import Target, Truth
from pleura.errors import CohortError, listing
from pleura.extraction.near_duplicates import Preview
from pleura.learning.samples import Codes
from pleura.scans.patients import Pseudonym, id_core


@dataclass(frozen=True)
class Roster:
    """The arrays have a row for each entry."""

    entries: Sequence[Entry]
    target: Target
    truth: Truth
    patients: Codes
    units: Codes
    """Scans tied by a patient, a group, a header's id or their content. No split cuts one."""
    external: NDArray[np.bool_]
    """True for the scans of an external test set."""
    contents: Codes
    """Equal for files of equal content."""
    duplicates: Codes
    """Equal for exact duplicates and near-duplicates."""
    previews: Sequence[Preview] = ()
    to_test: Cohort | None = None
    """Of a listing, the cohort whose scans will be tested."""

    @cached_property
    def labels(self) -> Codes:
        """One class a scan, for any target: see `Target.as_classes`."""
        return self.target.as_classes(self.truth)[0]

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The names of `labels`."""
        return self.target.as_classes(self.truth)[1]

    @classmethod
    def of_listing(
        cls,
        cohort: Cohort,
        test: Cohort | None = None,
        positive: str | None = None,
        *,
        settled: bool = False,
    ) -> Self:
        """From the manifest alone, before any file is opened. A model's target is `settled`."""
        for data in filter(None, (cohort, test)):
            if not all(entry.subject or entry.problems for entry in data):
                raise CohortError(f"{data.name} has no patient ids.\n{WAYS_TO_NAME_PATIENTS}")
        entries = [*cohort, *(test or ())]
        external = [place >= len(cohort) for place in range(len(entries))]
        target = cohort.target if settled else cohort.target.settled(cohort.entries, positive)
        listed = cls.build(entries, target, external, list(map(str, range(len(entries)))))
        return replace(listed, to_test=test or cohort)

    @classmethod
    def build(
        cls,
        entries: Sequence[Entry],
        target: Target,
        external: Sequence[bool],
        digests: Sequence[str],
        header_patients: Sequence[str] | None = None,
        previews: Sequence[Preview] = (),
        near_duplicates: Sequence[tuple[str, str]] = (),
    ) -> Self:
        """`near_duplicates` are pairs of digests."""
        outside, truth = np.array(external, bool), target.encode(entries)
        patients = _patient_codes(entries)
        contents = text_codes(digests)
        duplicates = _duplicate_codes(digests, contents, previews, near_duplicates)
        ties = [[entry.group for entry in entries], [str(code) for code in duplicates.tolist()]]
        ties.append([id_core(entry.subject) for entry in entries])
        # A header's pseudonym changes with what else the header says, but its id does not.
        header_ids = [
            alias.identity.id_core if isinstance(alias, Pseudonym) else alias
            for alias in header_patients or ()
        ]
        stated_ids = [id_core(entry.shared_id or entry.subject) for entry in entries]
        ties += [_without_placeholders(ids, patients) for ids in (stated_ids, header_ids) if ids]
        units = _linked(patients, ties)
        shared = np.isin(units, units[~outside]) & outside
        if shared.any():
            raise CohortError(
                listing(
                    "These test scans share a patient id, a group or their very content with the "
                    "training data, if only as a near-duplicate. Remove them, or rename the ids if "
                    "they are other patients:",
                    [entries[index].place for index in np.flatnonzero(shared).tolist()],
                )
            )
        return cls(entries, target, truth, patients, units, outside, contents, duplicates, previews)


def text_codes(texts: Sequence[str]) -> Codes:
    """A number for each text, whatever its letter case and the order of the rows."""
    keys = [folded(text) for text in texts]
    numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
    return np.array([numbers[key] for key in keys], np.intp)


def _patient_codes(entries: Sequence[Entry]) -> Codes:
    """Ordered by file and not by id, since pseudonyms differ from one computer to the next."""
    first_file: dict[str, str] = {}
    for entry in sorted(entries, key=lambda entry: str(entry.path)):
        first_file.setdefault(folded(entry.subject), str(entry.path))
    numbers = {subject: number for number, subject in enumerate(first_file)}
    return np.array([numbers[folded(entry.subject)] for entry in entries], np.intp)


def _duplicate_codes(
    digests: Sequence[str],
    contents: Codes,
    previews: Sequence[Preview],
    near_duplicates: Sequence[tuple[str, str]],
) -> Codes:
    code = dict(zip(digests, contents.tolist(), strict=True))
    links = [
        (code[one], code[other]) for one, other in near_duplicates if {one, other} <= code.keys()
    ]
    duplicates = _components(contents.max() + 1, links)[contents]
    # Two blank pictures are equal without being of one patient.
    blank = [row for row, preview in enumerate(previews) if preview.blank]
    duplicates[blank] = duplicates.max() + 1 + np.arange(len(blank))
    return duplicates


def _without_placeholders(header_ids: Sequence[str], patients: Codes) -> list[str]:
    """An id that most of the named patients share is an anonymiser's, so it links no patients."""
    bearers = Counter(text for text, _ in set(zip(header_ids, patients.tolist(), strict=True)))
    most = max((patients.max() + 1) / 2, 2)
    return ["" if bearers[text] > most else text for text in header_ids]


def _linked(patients: Codes, ties: Sequence[Sequence[str]]) -> Codes:
    """Join the patients whose scans share any tie that is not empty."""
    links = []
    for tie in ties:
        first: dict[str, int] = {}
        pairs = zip(patients.tolist(), map(folded, tie), strict=True)
        links += [(patient, first.setdefault(key, patient)) for patient, key in pairs if key]
    return _components(patients.max() + 1, links)[patients]


def _components(size: int, links: Sequence[tuple[int, int]]) -> Codes:
    graph = coo_array((np.ones(len(links)), np.reshape(links, (-1, 2)).T), shape=(size, size))
    return connected_components(graph, directed=False)[1].astype(np.intp)
