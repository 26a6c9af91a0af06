"""A DICOM file whose pixels are an MPEG stream."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pleura.errors import ScanError
from pleura.scans import limits
from pleura.scans.dicom.geometry import Layout, frame_rate
from pleura.scans.dicom.header import Header
from pleura.scans.dicom.pixel_data import embedded_video
from pleura.scans.formats import VIDEO_SIGNATURES, identify
from pleura.scans.scan import Frames, Scan
from pleura.scans.source import DAMAGED
from pleura.scans.stretching import resized, square_spacing
from pleura.scans.video import read_video


def read_mpeg(header: Header) -> Scan:
    source = embedded_video(header)
    with source.opened() as stream:
        demuxer = identify(stream)
    if demuxer not in VIDEO_SIGNATURES:
        raise ScanError(source.name, DAMAGED)
    clip = read_video(source, demuxer)
    clip = replace(clip, frame_rate=frame_rate(header.dataset) or clip.frame_rate)
    if not clip.shape == clip.stored_shape == (header.dataset.Rows, header.dataset.Columns):
        return clip  # The header's regions and spacing are those of some other picture.
    layout = Layout.of(header, 0, lambda: clip.frames([0])[0])
    limits.check_frame_shape(source.name, layout.shape)

    def decode(indices: Sequence[int]) -> Frames:
        limits.check_pixels_at_once(source.name, len(indices), layout.shape)
        return np.stack([resized(layout.upright(f), layout.shape) for f in clip.decode(indices)])

    spacing = square_spacing(layout.spacing)
    return replace(clip, shape=layout.shape, decode=decode, pixel_spacing_mm=spacing)
