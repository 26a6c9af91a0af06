"""CT slices that were exported as numbered pictures, which have no header to group them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np

from pleura.errors import Message, ScanError
from pleura.scans import limits
from pleura.scans.scan import BLANK_WITHIN, Frames, Picture, Scan
from pleura.scans.source import STILL_SIGNATURES, Source, identify_file, naming_slice_in_errors
from pleura.scans.stills import read_still

# Correlations of high-pass thumbnails, chosen with these data in view. Neighbouring 8 mm slices of
# one real series had 0.82 to 0.93. Of 78,474 pairs from different model-labelled patient groups,
# 1.3% reached 0.5 and 0.01% reached 0.7.
_LEAST_CORRELATION, _USUAL_CORRELATION, _SUDDEN_DROP = 0.5, 0.7, 0.25
_LEAST_SHARE_PRESENT = 0.8


def find_picture_series(names: Mapping[Path, str]) -> tuple[Path, ...]:
    """The numbered pictures among these files, in order, if they form one series. Else none.

    They must share a name but for one number that counts up, have one size, and each look like
    the next. A damaged one stays in, so that reading the series reports it.
    """
    kinds = {file: identify_file(file) for file, name in names.items() if re.search(r"\d", name)}
    suffixes = {Path(names[file]).suffix for file in kinds if kinds[file] in STILL_SIGNATURES}
    pictures = {
        file: names[file]
        for file, kind in kinds.items()
        if kind in STILL_SIGNATURES or (not kind and Path(names[file]).suffix in suffixes)
    }
    files = _in_numbered_order(pictures)
    return files if files and _neighbours_are_alike(files) else ()


def read_picture_series(name: str, sources: Sequence[Source]) -> Scan:
    """The pictures as the frames of one scan, in the order given."""
    limits.check_frame_count(name, len(sources))
    with naming_slice_in_errors(name):
        slices = [read_still(source) for source in sources]
    middle = slices[len(slices) // 2]
    if any((one.shape, one.frame_count) != (middle.shape, 1) for one in slices):
        why = "its slices differ in size; export the series again"
        raise ScanError(name, Message("mixed_sizes", why))

    def decode(indices: Sequence[int]) -> Frames:
        pictures = (slices[index].decode([0])[0] for index in indices)
        with naming_slice_in_errors(name):
            return limits.stack_frames(name, len(indices), middle.shape, enumerate(pictures))

    return replace(middle, name=name, frame_count=len(slices), decode=decode)


def _in_numbered_order(names: Mapping[Path, str]) -> tuple[Path, ...]:
    pieces = [re.split(r"([0-9]{1,18})", name.casefold()) for name in names.values()]
    if len({tuple(name[::2]) for name in pieces}) != 1:
        return ()
    columns = zip(*(map(int, name[1::2]) for name in pieces), strict=True)
    varying = [column for column in columns if len(set(column)) > 1]
    # A name may also hold the slice's position or time, but a patient's number would repeat.
    if not varying or any(len(set(column)) < len(names) for column in varying):
        return ()
    for column in varying:
        steps = [after - before for before, after in pairwise(sorted(column))]
        if len(steps) * min(steps) >= _LEAST_SHARE_PRESENT * sum(steps):
            return tuple(file for _, file in sorted(zip(column, names, strict=True)))
    return ()


def _neighbours_are_alike(files: Sequence[Path]) -> bool:
    shapes, correlations, before = set(), [], None
    for file in files:
        try:
            scan = read_still(Source.from_file(str(file)))
            shapes.add(scan.shape)
            if len(shapes) > 1 or scan.frame_count > 1:
                return False
            thumbnail = _high_pass_thumbnail(scan.frames()[0])
        except ScanError:
            continue
        if thumbnail is None:
            continue
        if before is not None:
            correlations.append(float(before @ thumbnail))
            if correlations[-1] < _LEAST_CORRELATION:
                return False
        before = thumbnail
    if not correlations or median(correlations) < _USUAL_CORRELATION:
        return False
    # Where one patient's thin slices end and another's begin, one correlation is far lower.
    return min(correlations) >= min(median(correlations) - _SUDDEN_DROP, _USUAL_CORRELATION)


def _high_pass_thumbnail(picture: Picture) -> Picture | None:
    """A high-pass thumbnail of unit length, without the margins, which all patients share."""
    import cv2

    small = cv2.resize(picture, (64, 64), interpolation=cv2.INTER_AREA)
    detail = (small - cv2.GaussianBlur(small, (0, 0), 4))[10:-10, 6:-6].ravel()
    detail -= detail.mean()
    return detail / np.linalg.norm(detail) if np.ptp(detail) > BLANK_WITHIN else None
