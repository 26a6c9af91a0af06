"""Clips in MP4, MOV, AVI, MPEG, GIF, Matroska and WMV files, through PyAV.

Only the packets that a frame needs are decoded. Packets are numbered in the file's order, and
frames in the order shown.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.frame import PictureType
from av.video.reformatter import ColorRange
from av.video.stream import VideoStream
from numpy.typing import NDArray

from pleura.errors import Message, ScanError
from pleura.scans import limits
from pleura.scans.grey import SAMPLES_A_SIDE, MiddleColour, to_grey
from pleura.scans.orientation import Orientation, resized, with_square_pixels
from pleura.scans.scan import Frames, Picture, Scan
from pleura.scans.source import DAMAGED, VIDEO_SIGNATURES, Source

_COVER_ART = Disposition.attached_pic | Disposition.timed_thumbnails
_GIF_FRAME_ENDS = b"\x00;"  # The end of a block, or of the file.
_DECODER_OPTIONS = {"max_pixels": str(limits.MAX_FRAME_PIXELS), "threads": "1"}
_COLOUR_SAMPLE: dict[str, Any] = dict.fromkeys(("width", "height"), SAMPLES_A_SIDE)
_COLOUR_SAMPLE |= {"format": "rgba", "interpolation": "AREA", "threads": 1}
# PyAV 18, the last for Python 3.11, fails on a tag that is not UTF-8 unless told not to.
_LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
)

_Numbers = NDArray[np.intp]

_ONE_FRAME_A_PACKET = {
    *("h264", "hevc", "mpeg1video", "mpeg2video", "mpeg4", "msmpeg4v3", "wmv1", "wmv2", "vp9"),
    *("gif", "mjpeg", "png", "prores", "rawvideo", "ffv1", "huffyuv", "utvideo", "dvvideo"),
}
# Not HEVC, whose "non-reference" pictures may serve a higher temporal layer.
_SAFE_TO_SKIP = {"h264", "mpeg1video", "mpeg2video"}
_STORES_SHOWING_ORDER = {"mov", "matroska", "mpeg", "mpegts"}
_MAX_SHIFT = 32  # Twice the frames that H.264 may hold back.
_MPEG4_PLACEHOLDER_BYTES = 8  # A "not coded" picture, which may give no frame.

_SHOWS_A_CUT_PACKET = {"mov", "avi", "matroska", "gif"}


class _Track:
    """A file's main video stream and its decoder, for one pass by one thread."""

    def __init__(self, name: str, container: InputContainer) -> None:
        self._container = container
        self.stream = _main_stream(name, container)
        self.decoder = self.stream.codec_context
        limits.check_frame_shape(name, (self.decoder.height, self.decoder.width))
        self.decoder.options = dict(_DECODER_OPTIONS)
        self.codec = self.decoder.codec.canonical_name
        self.keyframes: list[int] = []
        """The numbers of the keyframes' packets met so far."""
        self.damaged: set[int] = set()
        """The numbers of the packets that have failed to decode in full."""

    def packets(self) -> Iterator["av.Packet[VideoStream]"]:
        """The packets that hold data, as far as the file can be followed."""
        with suppress(av.InvalidDataError):
            filled = (packet for packet in self._container.demux(self.stream) if packet.size)
            for number, packet in enumerate(filled):
                if self.codec == "gif" and memoryview(packet)[-1] not in _GIF_FRAME_ENDS:
                    return  # Cut short, which its decoder would hide.
                if packet.is_keyframe:
                    self.keyframes.append(number)
                yield packet

    def decode(self, number: int, packet: "av.Packet[VideoStream]") -> list[av.VideoFrame]:
        """Feed in a packet. Frames come out later, reordered, with its number as `pts`."""
        packet.pts = number
        if packet.is_corrupt:
            self.damaged.add(number)
        try:
            return self._noting_damage(self.decoder.decode(packet))
        except av.FFmpegError:
            self.damaged.add(number)
            return []

    def drain(self) -> list[av.VideoFrame]:
        """The frames still held back. The decoder is then ready for any keyframe."""
        try:
            return self._noting_damage(self.decoder.decode(None))
        except av.FFmpegError:
            return []
        finally:
            self.decoder.flush_buffers()

    def _noting_damage(self, frames: list[av.VideoFrame]) -> list[av.VideoFrame]:
        self.damaged.update(f.pts for f in frames if f.is_corrupt and f.pts is not None)
        return frames


class _QuietStream:
    """A stream whose failed seek returns -1, as in C, since PyAV would print an exception."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.read = stream.read
        self.tell = stream.tell

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._stream.seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            return -1


@dataclass(frozen=True)
class _FrameIndex:
    packets: _Numbers
    """For each frame, the packet that holds it."""
    starts: _Numbers
    """For each frame, the keyframe's packet from which it can be decoded."""
    allows_shortcuts: bool


def read_video(source: Source) -> Scan:
    """Read a file in one of the formats of `VIDEO_SIGNATURES`."""
    with _open_track(source) as track:
        first, index = _index_by_timestamps(source, track)
        if first is None:
            raise ScanError(source.name, DAMAGED)
        stored_shape = first.height, first.width
        aspect = track.stream.sample_aspect_ratio or track.decoder.sample_aspect_ratio or 1
        square_shape = with_square_pixels(stored_shape, aspect)
        limits.check_frame_shape(source.name, square_shape)
        orientation = _orientation(first)
        rate = track.stream.average_rate or track.stream.guessed_rate
    if index is None or not _ends_intact(source, index):
        with _open_track(source) as track:
            index = _index_by_decoding(track)
    if not index.packets.size:
        raise ScanError(source.name, DAMAGED)
    shape = orientation.upright_shape(square_shape)

    def decode(indices: Sequence[int]) -> Frames:
        frames = limits.empty_frames(source.name, len(indices), shape)

        def keep(place: int, frame: av.VideoFrame) -> None:
            frames[place] = orientation.upright(resized(_grey(frame), square_shape))
            colour.note(indices[place], lambda: frame.to_ndarray(**_COLOUR_SAMPLE), 255)

        for shortcuts in (True, False) if index.allows_shortcuts else (False,):
            with _open_track(source) as track:
                if _decode_frames(track, index, list(indices), keep, shortcuts=shortcuts):
                    return frames
        raise ScanError(source.name, DAMAGED)

    colour = MiddleColour(len(index.packets), decode)
    return Scan(
        name=source.name,
        frame_count=len(index.packets),
        shape=shape,
        stored_shape=stored_shape,
        decode=decode,
        frame_rate=float(rate) if rate else None,
        colour=colour,
    )


@contextmanager
def _open_track(source: Source) -> Iterator[_Track]:
    if (demuxer := source.format) not in VIDEO_SIGNATURES:
        raise ScanError(source.name, DAMAGED)
    # With the demuxer named and no protocol allowed, FFmpeg can reach nothing but this stream.
    options = {"protocol_whitelist": "none", "format_whitelist": demuxer}
    if demuxer in ("mov", "gif"):
        # The header says enough, so spare the frames that FFmpeg decodes to learn about a file.
        options["codec_whitelist"] = "none"
    settings = {"options": dict(_DECODER_OPTIONS), "container_options": options, **_LENIENT_TAGS}
    with (
        source.opened() as stream,
        av.open(_QuietStream(stream), "r", format=demuxer, **settings) as container,
    ):
        yield _Track(source.name, container)


def _main_stream(name: str, container: InputContainer) -> VideoStream:
    """The largest video stream. The others are not even read."""
    videos = [stream for stream in container.streams.video if not stream.disposition & _COVER_ART]
    if not videos and container.streams.audio:
        why = "the file holds sound but no video; export the clip again"
        raise ScanError(name, Message("no_video", why))
    readable = [stream for stream in videos if stream.codec_context is not None]
    if not readable:
        why = "the file holds no video that can be read; export it as H.264 MP4"
        raise ScanError(name, Message("no_video", why))
    main = max(readable, key=lambda one: one.codec_context.width * one.codec_context.height)
    for stream in container.streams:
        if stream.index != main.index:
            stream.discard = Discard.all
    return main


def _index_by_timestamps(
    source: Source, track: _Track
) -> tuple[av.VideoFrame | None, _FrameIndex | None]:
    """The first decoded frame, and an index of the frames if the timestamps leave no doubt."""
    first = None
    times, hidden = [], []
    regular = track.codec in _ONE_FRAME_A_PACKET
    for number, packet in enumerate(track.packets()):
        limits.check_frame_count(source.name, number + 1)
        times.append(packet.pts)
        if packet.is_discard:  # Cut by an edit list, yet later frames may need it.
            hidden.append(number)
        placeholder = track.codec == "mpeg4" and packet.size <= _MPEG4_PLACEHOLDER_BYTES
        regular = regular and not packet.is_corrupt and not placeholder
        if first is None:
            frames = track.decode(number, packet)
            if number == 0 and packet.is_keyframe and not packet.is_discard:
                frames = frames or track.drain()
            first = next(iter(frames), None)
    first = first or next(iter(track.drain()), None)

    if first is None or track.damaged or not regular or track.keyframes[:1] != [0]:
        return first, None
    if track.codec == "h264" and first.interlaced_frame:  # Each field may be a packet.
        return first, None
    shown = _showing_order(times, str(source.format), reordered=track.decoder.has_b_frames)
    if shown is None:
        return first, None
    visible = ~np.isin(shown, hidden)
    return first, _FrameIndex(shown[visible], _starts(shown, track.keyframes)[visible], True)


def _showing_order(times: list[int | None], demuxer: str, *, reordered: bool) -> _Numbers | None:
    """The packets in the order of their timestamps, if the decoder could give that order."""
    if None in times or len(set(times)) < len(times):
        return None
    shown = np.argsort(np.array(times))
    shift = np.abs(shown - np.arange(len(shown))).max()
    if reordered:
        plausible = demuxer in _STORES_SHOWING_ORDER and shown[0] == 0 and 0 < shift <= _MAX_SHIFT
    else:
        plausible = shift == 0
    return shown if plausible else None


def _index_by_decoding(track: _Track) -> _FrameIndex:
    """Decode the whole clip, and keep the frames that come out intact."""
    interlaced = {frame.pts: frame.interlaced_frame for frame in _decode_all(track)}
    shown = np.array([number for number in interlaced if number is not None], np.intp)
    starts = _starts(shown, track.keyframes)
    intact = _intact(starts, shown, track.damaged)
    shortcuts = track.codec in _SAFE_TO_SKIP and not any(interlaced.values())
    return _FrameIndex(shown[intact], starts[intact], shortcuts)


def _intact(starts: _Numbers, packets: _Numbers, damaged: set[int]) -> NDArray[np.bool_]:
    """Which frames are intact. Damage spreads to later frames, until the next keyframe."""
    rising = sorted(damaged)
    return np.searchsorted(rising, starts) == np.searchsorted(rising, packets, "right")


def _starts(shown: _Numbers, keyframes: Sequence[int]) -> _Numbers:
    """For each frame, the last keyframe shown before it, which may not be the last one stored."""
    return np.maximum.accumulate(np.where(np.isin(shown, keyframes), shown, 0))


def _decode_frames(
    track: _Track,
    index: _FrameIndex,
    wanted: list[int],
    keep: Callable[[int, av.VideoFrame], None],
    *,
    shortcuts: bool,
) -> bool:
    """Give `keep` each wanted frame with its place in `wanted`. True if all came, and intact."""
    places = {int(index.packets[frame]): place for place, frame in enumerate(wanted)}
    starts = set(index.starts[wanted].tolist()) if shortcuts else set()
    frames = _decode_needed(track, index, wanted) if shortcuts else _decode_all(track)
    for frame in frames:
        if frame.pts in starts and not (frame.key_frame and frame.pict_type == PictureType.I):
            return False  # The container was wrong to call it a keyframe.
        if frame.pts in places:
            keep(places.pop(frame.pts), frame)
        if not places and not shortcuts:
            track.drain()  # A damaged frame may be shown after those that depend on it.
            break
    intact = _intact(index.starts[wanted], index.packets[wanted], track.damaged)
    return not places and bool(intact.all())


def _decode_all(track: _Track) -> Iterator[av.VideoFrame]:
    for number, packet in enumerate(track.packets()):
        yield from track.decode(number, packet)
    yield from track.drain()


def _decode_needed(track: _Track, index: _FrameIndex, wanted: list[int]) -> Iterator[av.VideoFrame]:
    """Decode from the keyframe before each wanted frame, less the frames that nothing needs."""
    ends = set(index.packets[wanted].tolist())
    needed = np.zeros(max(ends) + 2, bool)
    # The first packet may hold settings for the whole clip, such as the version of x264.
    needed[0] = True
    for frame in wanted:
        needed[index.starts[frame] : index.packets[frame] + 1] = True
    for number, packet in zip(range(len(needed) - 1), track.packets(), strict=False):
        if needed[number] or packet.has_sidedata("new_extradata"):
            if track.codec in _SAFE_TO_SKIP:
                track.decoder.skip_frame = "DEFAULT" if number in ends else "NONREF"
            yield from track.decode(number, packet)
            if not needed[number + 1]:
                yield from track.drain()


def _ends_intact(source: Source, index: _FrameIndex) -> bool:
    """Whether the last packet is whole, which in some containers only decoding shows."""
    if source.format in _SHOWS_A_CUT_PACKET:
        return True
    with _open_track(source) as track:
        last = [int(index.packets.argmax())]
        return _decode_frames(track, index, last, lambda place, frame: None, shortcuts=True)


def _orientation(frame: av.VideoFrame) -> Orientation:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    return Orientation.from_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())


def _grey(frame: av.VideoFrame) -> Picture:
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
