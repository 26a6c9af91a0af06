"""Finding the scans that are one picture in two files.

Thumbnails and keypoints propose pairs. Fine detail alone accepts one, since a false tie joins two
patients.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import threadpool_limits

from pleura.cache import Cache
from pleura.cohorts.cohort import Entry
from pleura.errors import ScanError
from pleura.imaging.frame_choice import equal_intervals
from pleura.imaging.keypoints import Keypoints, find_keypoints, likely_pairs, matching_warp
from pleura.imaging.perceptual_hash import KEY_FRAMES, PerceptualHash, nearest, reduced, signatures
from pleura.imaging.registration import (
    MOST_FRAMES,
    Part,
    Warp,
    agreement,
    middle_agreement,
    middle_picture,
    thumbnail_correlation,
)
from pleura.imaging.surroundings import outside_body, outside_lungs
from pleura.scans.reader import OpenedScan, read
from pleura.scans.scan import Modality, Scan, with_frame_cache

# Finding the lungs takes longer than the rest of a preview, and a sample tells as much as all.
MOST_SURVEYED = 500


@dataclass(frozen=True, slots=True)
class Preview:
    """All that the audit keeps of a scan."""

    perceptual_hash: PerceptualHash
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
        """Blank images are never treated as duplicates of each other."""
        return not len(self.perceptual_hash.thumbnails)


@dataclass(frozen=True)
class Previewer:
    """Makes previews, and opens scans again to compare them."""

    modality: Modality
    cached: bool

    def open(self, entry: Entry) -> Scan:
        """The entry's scan."""
        return read(entry.content, modality=self.modality)

    def preview(self, opened: OpenedScan, survey: bool) -> Preview:
        """With `survey`, it describes the picture outside the lungs too."""
        key = f"{opened.digest}-surveyed" if survey else opened.digest
        arrays = self._cache.load(key) if self.cached else None
        if arrays is None:
            arrays = self._measure(opened, survey)
            if self.cached:
                self._cache.store(key, arrays)
        rows, columns, frame_count, frame_rate = arrays["sizes"].tolist()
        return Preview(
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
        return Cache("preview", self.modality)

    def _measure(self, opened: OpenedScan, survey: bool) -> dict[str, NDArray[Any]]:
        scan = with_frame_cache(opened.scan, [opened.scan.frame_count // 2])
        numbers = equal_intervals(scan.frame_count, KEY_FRAMES)
        pictures = [reduced(frame) for frame in scan.frames(numbers)]
        perceptual_hash = PerceptualHash.of(numbers, pictures)
        arrays: dict[str, NDArray[Any]] = {
            "thumbnails": perceptual_hash.thumbnails,
            "places": perceptual_hash.places,
            "keypoints": find_keypoints(middle_picture(scan)),
            "sizes": np.array([*scan.shape, scan.frame_count, scan.frame_rate or 0], float),
            "file_type": np.array(opened.file_type),
        }
        if survey:
            outside = outside_lungs if self.modality == Modality.XRAY else outside_body
            # At its brightest over a clip, a fan shows its whole outline.
            arrays["surroundings"] = outside(np.max(pictures, axis=0))
        return arrays


def balanced_sample(labels: Sequence[object], digests: Sequence[str], most: int) -> list[int]:
    """At most `most` places, shared among the classes. Digests stand in for a shuffle."""
    seen: dict[object, int] = defaultdict(int)
    turns = []
    for place in sorted(range(len(digests)), key=digests.__getitem__):
        seen[labels[place]] += 1
        turns.append((seen[labels[place]], digests[place], place))
    return sorted(place for *_, place in sorted(turns)[:most])


SAME_DETAIL = 0.4
# With its margins cut off, more of a still is outline, which different patients can share.
SAME_DETAIL_WITHIN_MARGINS = 0.6
LEAST_THUMBNAIL_CORRELATION = 0.75
# A pair within one patient and class changes no fold, so only a plain one is worth the time.
_PLAIN_DOUBT = 0.5
_MOST_MISSES_A_SCAN = 2
# Effort is counted in thumbnails compared, and not timed, so that every run finds the same.
_EFFORT_AT_LEAST = 1200
_EFFORT_A_STILL = 0.15
_EFFORT_A_CLIP = 15
_EFFORT_OF_DETAIL = 12
_EFFORT_OF_KEYPOINTS = 0.3


@dataclass(frozen=True, slots=True)
class Seen:
    """A scan among which to search."""

    entry: Entry
    digest: str
    preview: Preview


@dataclass(frozen=True)
class _Thumbnail:
    scan: Seen
    number: int
    mirrored: bool

    @property
    def pixels(self) -> NDArray[np.uint8]:
        pixels = self.scan.preview.perceptual_hash.thumbnails[self.number]
        return pixels[:, ::-1] if self.mirrored else pixels

    @property
    def key(self) -> str:
        return f"{self.scan.digest}-{self.number}-{self.mirrored:d}"

    def part(self, previewer: Previewer) -> Part:
        place = self.scan.preview.perceptual_hash.places[self.number].tolist()
        return Part(previewer.open(self.scan.entry), place, self.mirrored)


def find_near_duplicates(scans: Sequence[Seen], previewer: Previewer) -> list[tuple[str, str]]:
    """Pairs of digests: the copies that lie as their originals do, then the augmented ones.

    In each search the likeliest are tried first, until too many have come to nothing.
    """
    distinct = {scan.digest: scan for scan in scans if not scan.preview.blank}
    scans = [distinct[digest] for digest in sorted(distinct)]
    if len(scans) < 2:
        return []
    clips = sum(scan.preview.frame_count > 1 for scan in scans)
    effort = _EFFORT_AT_LEAST + _EFFORT_A_STILL * len(scans) + _EFFORT_A_CLIP * clips
    cache = Cache("near-duplicates", previewer.modality) if previewer.cached else None
    joined = DisjointSet(distinct)
    searches = _copies_in_place, _augmented_copies
    return [pair for search in searches for pair in search(scans, joined, effort, previewer, cache)]


def _copies_in_place(
    scans: Sequence[Seen],
    joined: DisjointSet,
    effort: float,
    previewer: Previewer,
    cache: Cache | None,
) -> Iterator[tuple[str, str]]:
    misses = Counter[str]()
    for first, second in _candidates(scans):
        if effort <= 0:
            break
        pair = first.scan.digest, second.scan.digest
        if joined.connected(*pair) or min(map(misses.__getitem__, pair)) >= _MOST_MISSES_A_SCAN:
            continue
        effort -= 1
        if thumbnail_correlation(first.pixels, second.pixels)[0] < LEAST_THUMBNAIL_CORRELATION:
            continue
        frames = max(first.scan.preview.frame_count, second.scan.preview.frame_count)
        trimmed = frames == 1 and (first.number or second.number)
        needed = SAME_DETAIL_WITHIN_MARGINS if trimmed else SAME_DETAIL
        measure = partial(_agreement, first, second, previewer)
        if _cached(measure, f"{first.key}-{second.key}", cache) >= needed:
            joined.merge(*pair)
            yield pair
            effort += _EFFORT_OF_DETAIL
        else:
            misses.update(pair)
            effort -= _EFFORT_OF_DETAIL + min(frames, MOST_FRAMES)


def _augmented_copies(
    scans: Sequence[Seen],
    joined: DisjointSet,
    effort: float,
    previewer: Previewer,
    cache: Cache | None,
) -> Iterator[tuple[str, str]]:
    with threadpool_limits(1):
        pairs = likely_pairs([scan.preview.keypoints for scan in scans])
    for first, second in ((scans[one], scans[other]) for one, other in pairs):
        if effort <= 0:
            break
        pair = first.digest, second.digest
        if joined.connected(*pair):
            continue
        effort -= _EFFORT_OF_KEYPOINTS
        if (warp := matching_warp(first.preview.keypoints, second.preview.keypoints)) is None:
            continue
        measure = partial(_middle_agreement, first, second, warp, previewer)
        if _cached(measure, "-".join(pair), cache) >= SAME_DETAIL_WITHIN_MARGINS:
            joined.merge(*pair)
            yield pair
            effort += _EFFORT_OF_DETAIL
        else:
            frames = max(first.preview.frame_count, second.preview.frame_count)
            effort -= 2 * _EFFORT_OF_DETAIL + min(frames, MOST_FRAMES)


def _candidates(scans: Sequence[Seen]) -> Iterator[tuple[_Thumbnail, _Thumbnail]]:
    """Each pair of scans once, in order of how far it stands out from their other neighbours."""
    stacks = [scan.preview.perceptual_hash.thumbnails for scan in scans]
    owners = np.repeat(np.arange(len(scans)), [len(stack) for stack in stacks])
    with threadpool_limits(1):
        neighbours, distances = nearest(signatures(stacks), np.tile(owners, 2))
    usual = np.where(np.isfinite(distances), distances, 0).max(axis=1, keepdims=True)
    doubts = (distances / usual.clip(1)).ravel()
    starts, proposed = owners.searchsorted(np.arange(len(scans))), set()
    for place in np.argsort(doubts, kind="stable")[: np.isfinite(doubts).sum()]:
        points = np.array([place // neighbours.shape[1], neighbours.flat[place]])
        sides, rows = np.divmod(points, len(owners))
        rows.sort()
        pair = tuple(owners[rows].tolist())
        one, other = (scans[owner] for owner in pair)
        if pair in proposed or (doubts[place] > _PLAIN_DOUBT and _filed_alike(one, other)):
            continue
        proposed.add(pair)
        first, second = (rows - starts[owners[rows]]).tolist()
        yield _Thumbnail(one, first, False), _Thumbnail(other, second, bool(sides[0] != sides[1]))


def _filed_alike(one: Seen, other: Seen) -> bool:
    return (one.entry.subject, one.entry.label) == (other.entry.subject, other.entry.label)


def _agreement(first: _Thumbnail, second: _Thumbnail, previewer: Previewer) -> float:
    return agreement(first.part(previewer), second.part(previewer))


def _middle_agreement(first: Seen, second: Seen, warp: Warp, previewer: Previewer) -> float:
    return middle_agreement(previewer.open(first.entry), previewer.open(second.entry), warp)


def _cached(measure: Callable[[], float], key: str, cache: Cache | None) -> float:
    if cache and (stored := cache.load(key)):
        return float(stored["agreement"])
    try:
        score = measure()
    except ScanError:  # Damage beyond the key frames is told if a recipe needs those frames.
        return 0
    if cache:
        cache.store(key, {"agreement": score})
    return score
