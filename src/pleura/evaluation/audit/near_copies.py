"""Finding the scans that are one picture in two files.

Thumbnails and keypoints propose pairs. Fine detail alone accepts one, since a false tie joins two
patients.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import threadpool_limits

from pleura.cache import Cache
from pleura.cohorts.cohort import Entry
from pleura.errors import ScanError
from pleura.evaluation.audit.glance import Glance, Glancer
from pleura.imaging.keypoints import likely_pairs, matching_warp
from pleura.imaging.perceptual_hash import nearest, signatures
from pleura.imaging.registration import (
    MOST_FRAMES,
    Part,
    Warp,
    agreement,
    middle_agreement,
    outline_agreement,
)

SAME_DETAIL = 0.4
# With its margins cut off, more of a still is outline, which different patients can share.
SAME_DETAIL_WITHIN_MARGINS = 0.6
ALIKE_IN_OUTLINE = 0.75
# A pair within one patient and class changes no fold, so only a plain one is worth the time.
_PLAIN_DOUBT = 0.5
_MOST_MISSES_A_SCAN = 2
# Effort is counted in outlines compared, and not timed, so that every run finds the same.
_EFFORT_AT_LEAST = 1200
_EFFORT_A_STILL = 0.15
_EFFORT_A_CLIP = 15
_EFFORT_OF_DETAIL = 12
_EFFORT_OF_KEYPOINTS = 0.3


@dataclass(frozen=True, slots=True)
class Seen:
    entry: Entry
    digest: str
    glance: Glance


@dataclass(frozen=True)
class _Thumbnail:
    scan: Seen
    number: int
    mirrored: bool

    @property
    def pixels(self) -> NDArray[np.uint8]:
        pixels = self.scan.glance.fingerprint.thumbnails[self.number]
        return pixels[:, ::-1] if self.mirrored else pixels

    @property
    def key(self) -> str:
        return f"{self.scan.digest}-{self.number}-{self.mirrored:d}"

    def part(self, glancer: Glancer) -> Part:
        place = self.scan.glance.fingerprint.places[self.number].tolist()
        return Part(glancer.open(self.scan.entry), place, self.mirrored)


def find_near_copies(scans: Sequence[Seen], glancer: Glancer) -> list[tuple[str, str]]:
    """Pairs of digests: the copies that lie as their originals do, then the augmented ones.

    In each search the likeliest are tried first, until too many have come to nothing.
    """
    distinct = {scan.digest: scan for scan in scans if not scan.glance.blank}
    scans = [distinct[digest] for digest in sorted(distinct)]
    if len(scans) < 2:
        return []
    clips = sum(scan.glance.frame_count > 1 for scan in scans)
    effort = _EFFORT_AT_LEAST + _EFFORT_A_STILL * len(scans) + _EFFORT_A_CLIP * clips
    cache = Cache("near copies", glancer.modality) if glancer.cached else None
    joined = DisjointSet(distinct)
    searches = _copies_in_place, _augmented_copies
    return [pair for search in searches for pair in search(scans, joined, effort, glancer, cache)]


def _copies_in_place(
    scans: Sequence[Seen], joined: DisjointSet, effort: float, glancer: Glancer, cache: Cache | None
) -> Iterator[tuple[str, str]]:
    misses = Counter[str]()
    for first, second in _candidates(scans):
        if effort <= 0:
            break
        pair = first.scan.digest, second.scan.digest
        if joined.connected(*pair) or min(map(misses.__getitem__, pair)) >= _MOST_MISSES_A_SCAN:
            continue
        effort -= 1
        if outline_agreement(first.pixels, second.pixels)[0] < ALIKE_IN_OUTLINE:
            continue
        frames = max(first.scan.glance.frame_count, second.scan.glance.frame_count)
        trimmed = frames == 1 and (first.number or second.number)
        needed = SAME_DETAIL_WITHIN_MARGINS if trimmed else SAME_DETAIL
        measure = partial(_agreement, first, second, glancer)
        if _cached(measure, f"{first.key}-{second.key}", cache) >= needed:
            joined.merge(*pair)
            yield pair
            effort += _EFFORT_OF_DETAIL
        else:
            misses.update(pair)
            effort -= _EFFORT_OF_DETAIL + min(frames, MOST_FRAMES)


def _augmented_copies(
    scans: Sequence[Seen], joined: DisjointSet, effort: float, glancer: Glancer, cache: Cache | None
) -> Iterator[tuple[str, str]]:
    with threadpool_limits(1):
        pairs = likely_pairs([scan.glance.keypoints for scan in scans])
    for first, second in ((scans[one], scans[other]) for one, other in pairs):
        if effort <= 0:
            break
        pair = first.digest, second.digest
        if joined.connected(*pair):
            continue
        effort -= _EFFORT_OF_KEYPOINTS
        if (warp := matching_warp(first.glance.keypoints, second.glance.keypoints)) is None:
            continue
        measure = partial(_middle_agreement, first, second, warp, glancer)
        if _cached(measure, "-".join(pair), cache) >= SAME_DETAIL_WITHIN_MARGINS:
            joined.merge(*pair)
            yield pair
            effort += _EFFORT_OF_DETAIL
        else:
            frames = max(first.glance.frame_count, second.glance.frame_count)
            effort -= 2 * _EFFORT_OF_DETAIL + min(frames, MOST_FRAMES)


def _candidates(scans: Sequence[Seen]) -> Iterator[tuple[_Thumbnail, _Thumbnail]]:
    """Each pair of scans once, in order of how far it stands out from their other neighbours."""
    stacks = [scan.glance.fingerprint.thumbnails for scan in scans]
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


def _agreement(first: _Thumbnail, second: _Thumbnail, glancer: Glancer) -> float:
    return agreement(first.part(glancer), second.part(glancer))


def _middle_agreement(first: Seen, second: Seen, warp: Warp, glancer: Glancer) -> float:
    return middle_agreement(glancer.open(first.entry), glancer.open(second.entry), warp)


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
