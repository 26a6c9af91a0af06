"""Finding the scans that are one picture in two files.

Thumbnails propose pairs, and fine detail alone accepts one, since a false tie joins two patients.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import threadpool_limits

from pleura.cache import Cache
from pleura.cohorts.cohort import Entry
from pleura.errors import ScanError
from pleura.evaluation.audit.glance import Glance, Glancer
from pleura.imaging.fingerprint_match import outline_agreement
from pleura.imaging.fingerprint_pairs import MOST_FRAMES, Part, agreement
from pleura.imaging.fingerprint_search import nearest, signatures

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
    """Pairs of digests. The likeliest are tried first, until too many have come to nothing."""
    distinct = {scan.digest: scan for scan in scans if not scan.glance.blank}
    scans = [distinct[digest] for digest in sorted(distinct)]
    if len(scans) < 2:
        return []
    clips = sum(scan.glance.frame_count > 1 for scan in scans)
    effort = _EFFORT_AT_LEAST + _EFFORT_A_STILL * len(scans) + _EFFORT_A_CLIP * clips
    cache = Cache("near copies", glancer.modality) if glancer.cached else None
    joined, misses, found = DisjointSet(distinct), Counter[str](), []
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
        if _agreement(first, second, glancer, cache) >= needed:
            joined.merge(*pair)
            found.append(pair)
            effort += _EFFORT_OF_DETAIL
        else:
            misses.update(pair)
            effort -= _EFFORT_OF_DETAIL + min(frames, MOST_FRAMES)
    return found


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


def _agreement(
    first: _Thumbnail, second: _Thumbnail, glancer: Glancer, cache: Cache | None
) -> float:
    key = f"{first.key}-{second.key}"
    if cache and (stored := cache.load(key)):
        return float(stored["agreement"])
    try:
        score = agreement(first.part(glancer), second.part(glancer))
    except ScanError:  # Damage beyond the key frames is told if a recipe needs those frames.
        return 0
    if cache:
        cache.store(key, {"agreement": score})
    return score
