"""One cheap look at each scan, which is all that the audit keeps of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.cache import Cache
from pleura.cohorts.cohort import Entry
from pleura.imaging.frame_choice import equal_intervals
from pleura.imaging.keypoints import Keypoints, find_keypoints
from pleura.imaging.perceptual_hash import KEY_FRAMES, PerceptualHash, reduced
from pleura.imaging.registration import middle_picture
from pleura.imaging.surroundings import outside_body, outside_lungs
from pleura.scans.reader import read
from pleura.scans.scan import Modality, Scan, with_frame_cache
from pleura.scans.source import identify_file

# Finding the lungs takes longer than the rest of a glance, and a sample tells as much as all.
MOST_SURVEYED = 500


@dataclass(frozen=True, slots=True)
class Glance:
    fingerprint: PerceptualHash
    keypoints: Keypoints
    rows: int
    columns: int
    frame_count: int
    frame_rate: float
    """0 if there is none."""
    file_type: str
    surroundings: NDArray[np.float32] | None = None
    """The picture outside the lungs, if the scan was surveyed."""

    @property
    def blank(self) -> bool:
        return not len(self.fingerprint.thumbnails)


@dataclass(frozen=True)
class Glancer:
    modality: Modality
    cached: bool

    def open(self, entry: Entry) -> Scan:
        return read(entry.location, modality=self.modality)

    def glance(self, entry: Entry, digest: str, survey: bool) -> Glance:
        key = f"{digest}-surveyed" if survey else digest
        arrays = self._cache.load(key) if self.cached else None
        if arrays is None:
            arrays = self._look(entry, survey)
            if self.cached:
                self._cache.store(key, arrays)
        rows, columns, frame_count, frame_rate = arrays["sizes"].tolist()
        return Glance(
            PerceptualHash(arrays["thumbnails"], arrays["places"]),
            arrays["keypoints"],
            int(rows),
            int(columns),
            int(frame_count),
            frame_rate,
            str(arrays["file_type"]),
            arrays.get("surroundings"),
        )

    @cached_property
    def _cache(self) -> Cache:
        return Cache("glance", self.modality)

    def _look(self, entry: Entry, survey: bool) -> dict[str, NDArray[Any]]:
        scan = self.open(entry)
        scan = with_frame_cache(scan, [scan.frame_count // 2])
        numbers = equal_intervals(scan.frame_count, KEY_FRAMES)
        pictures = [reduced(frame) for frame in scan.frames(numbers)]
        fingerprint = PerceptualHash.of(numbers, pictures)
        arrays: dict[str, NDArray[Any]] = {
            "thumbnails": fingerprint.thumbnails,
            "places": fingerprint.places,
            "keypoints": find_keypoints(middle_picture(scan)),
            "sizes": np.array([*scan.shape, scan.frame_count, scan.frame_rate or 0], float),
            "file_type": np.array(identify_file(entry.location.files[0]) or ""),
        }
        if survey:
            outside = outside_lungs if self.modality == Modality.XRAY else outside_body
            # At its brightest over a clip, a fan shows its whole outline.
            arrays["surroundings"] = outside(np.max(pictures, axis=0))
        return arrays


def even_sample(labels: Sequence[object], digests: Sequence[str], most: int) -> list[int]:
    """At most `most` places, shared among the classes. Digests stand in for a shuffle."""
    seen: dict[object, int] = defaultdict(int)
    turns = []
    for place in sorted(range(len(digests)), key=digests.__getitem__):
        seen[labels[place]] += 1
        turns.append((seen[labels[place]], digests[place], place))
    return sorted(place for *_, place in sorted(turns)[:most])
