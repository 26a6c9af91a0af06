"""What a recipe extracted from some scans, ready for a classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pleura.cohorts.cohort import ClinicalKind, ClinicalValue
from pleura.cohorts.targets import Truth
from pleura.extraction.extractor import Extracted
from pleura.imaging.descriptor import Descriptor
from pleura.learning.samples import NO_COPY, Codes, Samples, starts_of


class Context(NamedTuple):
    """What a scan's header and its row of the manifest say about the patient."""

    view: str | None
    age_years: float | None
    clinical: Mapping[str, ClinicalValue]


class Labels(NamedTuple):
    """What is known of each scan in a study."""

    truth: Truth
    patients: Codes
    units: Codes
    """Equal for scans that must stay on one side of every split."""


@dataclass(frozen=True)
class Dataset:
    """`samples` has a row a frame. All else has a row a scan."""

    samples: Samples
    descriptors: Descriptor
    contexts: Sequence[Context]
    labels: Labels
    """Of scans to predict, these have no columns and say nothing."""

    @classmethod
    def of(
        cls,
        scans: Sequence[Extracted],
        clinical: Sequence[Mapping[str, ClinicalValue]],
        kinds: Mapping[str, ClinicalKind],
        labels: Labels | None = None,
    ) -> Self:
        """Stack what was extracted from each scan, beside its clinical values."""
        samples = Samples.of_scans([scan.values for scan in scans], clinical, kinds)
        copies = zip(*(scan.copies for scan in scans if scan.copies), strict=True)
        copied = np.array([bool(scan.copies) for scan in scans])[samples.scans]
        copy_rows, each = np.where(copied, np.cumsum(copied) - 1, NO_COPY), np.arange(len(scans))
        return cls(
            replace(samples, copies=tuple(map(np.concatenate, copies)), copy_rows=copy_rows),
            np.stack([scan.descriptor for scan in scans]),
            [Context(s.view, s.age_years, row) for s, row in zip(scans, clinical, strict=True)],
            labels or Labels(np.empty((len(scans), 0)), each, each),
        )

    def __len__(self) -> int:
        return len(self.descriptors)

    def __getitem__(self, scans: Codes) -> Self:
        """The scans at these rising places."""
        if len(scans) == len(self):
            return self
        return type(self)(
            self.samples[np.flatnonzero(np.isin(self.owners, scans))],
            self.descriptors[scans],
            [self.contexts[scan] for scan in scans.tolist()],
            Labels._make(column[scans] for column in self.labels),
        )

    @cached_property
    def starts(self) -> Codes:
        """Each scan's first row in `samples`."""
        return starts_of(self.samples.scans)

    @cached_property
    def owners(self) -> Codes:
        """For each row of `samples`, the place of its scan."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts, append=len(self.samples)))

    def without_pictures(self) -> Self:
        """The clinical values alone, with one row a scan."""
        clinical = {name: column[self.starts] for name, column in self.samples.clinical.items()}
        return replace(self, samples=Samples(np.empty((len(self), 0), np.float32), clinical))

    def by_frame(self) -> Self:
        """With each frame taken for a patient of its own, as in a leaky split by image."""
        each = np.arange(len(self.samples))
        return type(self)(
            replace(self.samples, owners=each),
            self.descriptors[self.owners],
            [self.contexts[scan] for scan in self.owners.tolist()],
            Labels(self.labels.truth[self.owners], each, each),
        )
