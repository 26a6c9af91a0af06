"""Lung masks for users' films."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pleura.cohorts.cohort import Entry
from pleura.cohorts.loading import StrPath
from pleura.errors import PleuraError, Refusal, listing
from pleura.extraction.extractor import check_fit
from pleura.imaging.borders import content_box
from pleura.imaging.lung_masks import LungMask
from pleura.imaging.segmenter import BUILT_IN, Segmenter, load_segmenter
from pleura.imaging.thorax import built_in_locator
from pleura.recipes.lung_step import find_lungs
from pleura.scans.reader import ScanLike, read
from pleura.scans.scan import Modality, with_frame_cache


def segment(scan: ScanLike, segmenter: Segmenter | StrPath = BUILT_IN) -> LungMask:
    """A mask of the film's size: 0 background, 1 the patient's right lung, 2 the left.

    Raises `Refusal` if the scan is not a film or the mask is implausible.
    """
    scan = read(scan)
    check_fit(scan, Modality.XRAY)
    if scan.frame_count > 1:
        raise Refusal(scan.name, f"this has {scan.frame_count} frames; a chest film has one")
    segmenter = segmenter if isinstance(segmenter, Segmenter) else load_segmenter(segmenter)
    scan = with_frame_cache(scan)
    box = content_box(scan)
    (film,) = box.crop(scan).frames()
    thorax = built_in_locator().locate(film)
    found = thorax if thorax.is_chest else None
    return box.paste(find_lungs(scan.name, film, segmenter, found))


def mask_paths(entries: Sequence[Entry], folder: Path) -> list[Path]:
    """`<stem>.png` for each entry, unless two would collide or one would replace a film."""
    # The last part of a DICOM UID is not an extension.
    paths = [
        folder / f"{e.path.name if e.path.suffix[1:].isdigit() else e.path.stem}.png"
        for e in entries
    ]
    claims = defaultdict(set)
    for entry, path in zip(entries, paths, strict=True):
        claims[path.name.casefold()].add(str(entry.path))
    if clashes := [", ".join(sorted(films)) for films in claims.values() if len(films) > 1]:
        heading = "These films' masks would share a name. Segment them into different folders:"
        raise PleuraError(listing(heading, clashes))
    if {os.path.realpath(entry.path) for entry in entries} & set(map(os.path.realpath, paths)):
        raise PleuraError(f"Masks in {folder} would replace the films. Give another folder.")
    return paths
