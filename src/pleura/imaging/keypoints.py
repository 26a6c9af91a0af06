"""SIFT keypoints, by which a copy is found however it was turned, flipped, zoomed or shifted."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.perceptual_hash import nearest
from pleura.imaging.resizing import resize
from pleura.scans.scan import Picture

Keypoints = NDArray[np.int8]
"""A row each, strongest first: column and row from the middle in 256ths, then its descriptor."""

MOST_KEYPOINTS = 64
LEAST_MATCHES = 7
_SIDE = 96
# An augmented copy's corners are filled or lost, so keypoints come from a disc in the middle.
_RADIUS = 0.42
_PATCH, _PATCH_REACH = 12, 3.0
_FREQUENCIES = [(down, across) for down in range(7) for across in range(7) if 0 < down + across < 8]
_MATCH_WITHIN = 0.015
# A larger cohort is searched with fewer keypoints a scan, to bound the memory.
_MOST_SEARCHED, _LEAST_SEARCHED_A_SCAN = 1_000_000, 16
_TREES = 3
# Descriptors are 127 long. A neighbour's vote falls from 1 to 0 at this distance.
_VOTES_WITHIN, _LEAST_VOTES = 64, 1
_LEAST_LIKENESS = 0.85 * 127**2
_MOST_ZOOM = 2


def find_keypoints(picture: Picture) -> Keypoints:
    """Each is described by the cosine transform of its patch, which a flip leaves the same."""
    small = resize(picture, _SIDE, _SIDE)
    # Local contrast, so that brightness and gamma do not choose the keypoints.
    small = small - cv2.GaussianBlur(small, (0, 0), 3)
    small /= np.sqrt(cv2.GaussianBlur(small**2, (0, 0), 6)) + 0.3 * small.std() + 1e-6
    greys = (128 + 64 * small).clip(0, 255).astype(np.uint8)
    found = cv2.SIFT.create(contrastThreshold=0.02, edgeThreshold=15, sigma=1.6).detect(greys)
    table = np.reshape([(-one.response, *one.pt, one.size, one.angle) for one in found], (-1, 5))
    table[:, 1:3] -= 0.25  # OpenCV's offset, from doubling the picture.
    table = table[np.lexsort(table.T[::-1])]
    places = (table[:, 1:3] + 0.5) / _SIDE - 0.5
    kept = np.flatnonzero(np.hypot(*places.T) < _RADIUS)[:MOST_KEYPOINTS]
    if not kept.size:
        return np.empty((0, 2 + len(_FREQUENCIES)), np.int8)
    descriptors = _described(small, *table[kept, 1:].T)
    return np.hstack([places[kept] * 256, descriptors * 127]).round().astype(np.int8)


def likely_pairs(scans: Sequence[Keypoints]) -> list[tuple[int, int]]:
    """Pairs whose keypoints are often each other's nearest, most often first."""
    most = max(_LEAST_SEARCHED_A_SCAN, _MOST_SEARCHED // len(scans))
    owners = np.repeat(np.arange(len(scans)), [len(one[:most]) for one in scans])
    if not owners.size:
        return []
    points = np.concatenate([one[:most, 2:] for one in scans])
    neighbours, distances = nearest(points, owners, _TREES)
    rows, ranks = np.nonzero(distances < _VOTES_WITHIN)
    first, second = np.sort([owners[rows], owners[neighbours[rows, ranks]]], axis=0)
    pairs, which = np.unique(first * len(scans) + second, return_inverse=True)
    votes = np.bincount(which, 1 - distances[rows, ranks] / _VOTES_WITHIN, len(pairs))
    order = np.argsort(-votes, kind="stable")[: np.count_nonzero(votes >= _LEAST_VOTES)]
    return [divmod(pair, len(scans)) for pair in pairs[order].tolist()]


def matching_warp(first: Keypoints, second: Keypoints) -> NDArray[np.float32] | None:
    """The affine map that enough matches agree on, between the pictures as squares from 0 to 1."""
    if min(len(first), len(second)) < LEAST_MATCHES:
        return None
    likeness = first[:, 2:].astype(np.float32) @ second[:, 2:].T.astype(np.float32)
    best = likeness.argmax(axis=1)
    mutual = likeness.argmax(axis=0)[best] == np.arange(len(first))
    mutual &= likeness.max(axis=1) > _LEAST_LIKENESS
    # SIFT lists a place once for each of its orientations.
    matches = np.unique(np.hstack([first[mutual, :2], second[best[mutual], :2]]), axis=0)
    if len(matches) < LEAST_MATCHES:
        return None
    here, there = (half.copy() for half in np.hsplit(matches.astype(np.float32) / 256 + 0.5, 2))
    warp, agree = cv2.estimateAffine2D(here, there, None, cv2.RANSAC, _MATCH_WITHIN, 200)
    if warp is None or agree.sum() < LEAST_MATCHES:
        return None
    most, least = np.linalg.svd(warp[:, :2], compute_uv=False)
    return warp.astype(np.float32) if max(most, 1 / max(least, 1e-6)) < _MOST_ZOOM else None


def _described(picture: Picture, *columns: NDArray[np.float64]) -> NDArray[np.float64]:
    across, down, size, degrees = (column[:, None, None] for column in columns)
    steps = (np.arange(_PATCH) + 0.5) / _PATCH
    grid = 2 * (steps - 0.5) + 2j * (steps[:, None] - 0.5)
    places = across + 1j * down + grid * _PATCH_REACH * size * np.exp(1j * np.radians(degrees))
    xs, ys = (part.reshape(-1, _PATCH).astype(np.float32) for part in (places.real, places.imag))
    smooth = cv2.GaussianBlur(picture, (0, 0), 0.7)
    patches = cv2.remap(smooth, xs, ys, cv2.INTER_LINEAR).reshape(-1, _PATCH, _PATCH)
    cosines = np.cos(np.pi * np.arange(7)[:, None] * steps)
    rows, across_rows = np.transpose(_FREQUENCIES)
    spectra = (cosines @ (patches * np.exp(-(abs(grid) ** 2))) @ cosines.T)[:, rows, across_rows]
    # A flip changes the sign of the odd rows, so their sum is made positive.
    odd = rows % 2 == 1
    spectra[:, odd] *= np.where(spectra[:, odd].sum(axis=1, keepdims=True) < 0, -1, 1)
    return np.asarray(spectra / (np.linalg.norm(spectra, axis=1, keepdims=True) + 1e-9))
