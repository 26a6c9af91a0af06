"""Lung segmentation as a step of any recipe."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pleura.errors import Abstention, Message, ScanError
from pleura.imaging.lung_masks import LungMask, resize_mask
from pleura.imaging.resizing import resize
from pleura.imaging.segmenter import Segmenter
from pleura.imaging.thorax import Thorax
from pleura.scans.scan import Frames, Scan


def segmented(
    name: str, film: NDArray[np.float32], segmenter: Segmenter, thorax: Thorax | None = None
) -> tuple[LungMask, str]:
    """The lungs, and any reason to doubt them. With a `thorax`, they are looked for there."""
    try:
        return thorax.lungs(film, segmenter) if thorax else segmenter.segment(film)
    except ValueError as error:
        reason = Message(
            "segmenter_failed", "the segmenter could not be used: {cause}", cause=str(error)
        )
        raise ScanError(name, reason) from error


def find_lungs(
    name: str, film: NDArray[np.float32], segmenter: Segmenter, thorax: Thorax | None = None
) -> LungMask:
    """A mask of the film's size, or an `Abstention`."""
    mask, doubt = segmented(name, film, segmenter, thorax)
    if doubt:
        advice = Message("maybe_not_frontal_chest", "it may not be an upright frontal chest film")
        raise Abstention(name, Message.joined([doubt, advice]))
    return mask


def square_film(
    scan: Scan, side: int, segmenter: Segmenter | None, given: LungMask | None
) -> tuple[list[int], Frames, LungMask | None]:
    """For a `View`: the middle frame as a square, so that a film's size and shape say nothing."""
    number = scan.frame_count // 2
    film = resize(scan.frames([number])[0], side, side)
    return [number], film[None], _mask_of(scan.name, film, segmenter, given) if segmenter else None


def lungs_only(scan: Scan, segmenter: Segmenter | None, given: LungMask | None) -> Scan:
    """The scan, black outside the lungs of its middle frame."""
    if segmenter is None:
        return scan
    mask = _mask_of(scan.name, scan.frames([scan.frame_count // 2])[0], segmenter, given)
    return replace(scan, decode=lambda numbers: scan.decode(numbers) * (mask > 0))


def _mask_of(
    name: str, film: NDArray[np.float32], segmenter: Segmenter, given: LungMask | None
) -> LungMask:
    return find_lungs(name, film, segmenter) if given is None else resize_mask(given, *film.shape)
