"""Clips in MP4, MOV, AVI, MPEG, GIF, Matroska and WMV files, through PyAV."""

from collections.abc import Sequence

import av
import numpy as np
from av.video.reformatter import ColorRange

from pleura.errors import ScanError
from pleura.scans import limits
from pleura.scans.colour import SAMPLES_A_SIDE, ColourNote
from pleura.scans.grey import Grey, to_grey
from pleura.scans.orientation import Orientation
from pleura.scans.scan import Frames, Scan
from pleura.scans.source import DAMAGED, Source
from pleura.scans.stretching import resized, with_square_pixels
from pleura.scans.video_index import FrameIndex, decode_frames, index_by_decoding, survey
from pleura.scans.video_track import open_track

_SHOWS_A_CUT_PACKET = {"mov", "avi", "matroska", "gif"}


def read_video(source: Source, demuxer: str) -> Scan:
    """Read a stream for which `identify` gave `demuxer`."""
    with open_track(source, demuxer) as track:
        first, index = survey(source.name, track, demuxer)
        if first is None:
            raise ScanError(source.name, DAMAGED)
        stored_shape = first.height, first.width
        aspect = track.stream.sample_aspect_ratio or track.decoder.sample_aspect_ratio or 1
        square_shape = with_square_pixels(stored_shape, aspect)
        limits.check_frame_shape(source.name, square_shape)
        orientation = _orientation(first)
        rate = track.stream.average_rate or track.stream.guessed_rate
    if index is None or not _ends_intact(source, demuxer, index):
        with open_track(source, demuxer) as track:
            index = index_by_decoding(track)
    if not index.packets.size:
        raise ScanError(source.name, DAMAGED)
    shape = orientation.upright_shape(square_shape)
    note = ColourNote(len(index.packets))

    def decode(indices: Sequence[int]) -> Frames:
        limits.check_pixels_at_once(source.name, len(indices), shape)
        frames = np.empty((len(indices), *shape), np.float32)

        def keep(place: int, frame: av.VideoFrame) -> None:
            frames[place] = orientation.upright(resized(_grey(frame), square_shape))
            if note.wants(indices[place]):
                side = SAMPLES_A_SIDE
                sample = frame.reformat(side, side, "rgba", interpolation="AREA", threads=1)
                note.take(sample.to_ndarray(), 255)

        for shortcuts in (True, False) if index.allows_shortcuts else (False,):
            with open_track(source, demuxer) as track:
                if decode_frames(track, index, list(indices), keep, shortcuts=shortcuts):
                    return frames
        raise ScanError(source.name, DAMAGED)

    return Scan(
        name=source.name,
        frame_count=len(index.packets),
        shape=shape,
        stored_shape=stored_shape,
        decode=decode,
        frame_rate=float(rate) if rate else None,
        colour=note.reader(decode),
    )


def _ends_intact(source: Source, demuxer: str, index: FrameIndex) -> bool:
    """In some containers only decoding shows that the last packet was cut short."""
    if demuxer in _SHOWS_A_CUT_PACKET:
        return True
    with open_track(source, demuxer) as track:
        last = [int(index.packets.argmax())]
        return decode_frames(track, index, last, lambda place, frame: None, shortcuts=True)


def _orientation(frame: av.VideoFrame) -> Orientation:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    return Orientation.from_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())


def _grey(frame: av.VideoFrame) -> Grey:
    layout = frame.format
    deep = layout.components[0].bits > 8
    if layout.is_rgb or layout.has_palette or layout.name.startswith(("ya", "mono")):
        colour = frame.to_ndarray(format="rgba64le" if deep else "rgba", threads=1)
        return to_grey(colour, 0, 65535 if deep else 255)

    limited = frame.color_range == ColorRange.MPEG or (
        frame.color_range == ColorRange.UNSPECIFIED and not layout.name.startswith(("gray", "yuvj"))
    )
    if not layout.name.startswith(("yuv", "gray")):  # Luma is not a plane of its own.
        frame = frame.reformat(format="yuv444p16le" if deep else "yuv444p", threads=1)
    bits, plane = frame.format.components[0].bits, frame.planes[0]
    sample = np.dtype((">u2" if frame.format.is_big_endian else "<u2") if deep else "u1")
    rows = np.frombuffer(memoryview(plane), sample).reshape(frame.height, -1)
    # A negative line size means that the bottom row comes first in memory.
    luma = rows[:: -1 if plane.line_size < 0 else 1, : frame.width]
    if limited:
        return to_grey(luma, 16 << bits - 8, 235 << bits - 8)
    return to_grey(luma, 0, 2**bits - 1)
