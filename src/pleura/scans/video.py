"""Clips in MP4, MOV, AVI, MPEG, GIF, Matroska and WMV files, through PyAV."""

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
from pleura.scans.grey import SAMPLES_A_SIDE, ColourNote, Grey, to_grey
from pleura.scans.limits import check_frame_count
from pleura.scans.orientation import Orientation, resized, with_square_pixels
from pleura.scans.scan import Frames, Scan
from pleura.scans.source import DAMAGED, Source

_COVER_ART = Disposition.attached_pic | Disposition.timed_thumbnails
_GIF_FRAME_ENDS = b"\x00;"  # The end of a block, or of the file.
_DECODER_OPTIONS = {"max_pixels": str(limits.MAX_FRAME_PIXELS), "threads": "1"}
# PyAV 18, the last for Python 3.11, fails on a tag that is not UTF-8 unless told not to.
_LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
)


class Track:
    """For one pass through the file, by one thread."""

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


@contextmanager
def open_track(source: Source, demuxer: str) -> Iterator[Track]:
    # With the demuxer named and no protocol allowed, FFmpeg can reach nothing but this stream.
    options = {"protocol_whitelist": "none", "format_whitelist": demuxer}
    if demuxer in ("mov", "gif"):
        # The header says enough, so spare the frames that FFmpeg decodes to learn about a file.
        options["codec_whitelist"] = "none"
    with (
        source.opened() as stream,
        av.open(
            _QuietStream(stream),
            "r",
            format=demuxer,
            options=dict(_DECODER_OPTIONS),
            container_options=options,
            **_LENIENT_TAGS,
        ) as container,
    ):
        yield Track(source.name, container)


def _main_stream(name: str, container: InputContainer) -> VideoStream:
    """The largest video stream. The others are not even read."""
    videos = [stream for stream in container.streams.video if not stream.disposition & _COVER_ART]
    if not videos and container.streams.audio:
        raise ScanError(
            name, Message("no_video", "the file holds sound but no video; export the clip again")
        )
    readable = [stream for stream in videos if stream.codec_context is not None]
    if not readable:
        raise ScanError(
            name,
            Message("no_video", "the file holds no video that can be read; export it as H.264 MP4"),
        )
    main = max(
        readable, key=lambda stream: stream.codec_context.width * stream.codec_context.height
    )
    for stream in container.streams:
        if stream.index != main.index:
            stream.discard = Discard.all
    return main


class _QuietStream:
    """Fails a seek to a damaged offset as C would: PyAV prints exceptions that pile up."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.read = stream.read
        self.tell = stream.tell

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._stream.seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            return -1


# Which packet holds each frame of a clip, and decoding only the packets that a frame needs.
#
# Packets are numbered in the file's order, and frames in the order shown.


Numbers = NDArray[np.intp]

_ONE_FRAME_A_PACKET = {
    *("h264", "hevc", "mpeg1video", "mpeg2video", "mpeg4", "msmpeg4v3", "wmv1", "wmv2", "vp9"),
    *("gif", "mjpeg", "png", "prores", "rawvideo", "ffv1", "huffyuv", "utvideo", "dvvideo"),
}
# Not HEVC, whose "non-reference" pictures may serve a higher temporal layer.
_SAFE_TO_SKIP = {"h264", "mpeg1video", "mpeg2video"}
_STORES_SHOWING_ORDER = {"mov", "matroska", "mpeg", "mpegts"}
_MAX_SHIFT = 32  # Twice the frames that H.264 may hold back.
_MPEG4_PLACEHOLDER_BYTES = 8  # A "not coded" picture, which may give no frame.


@dataclass(frozen=True)
class FrameIndex:
    packets: Numbers
    """For each frame, the packet that holds it."""
    starts: Numbers
    """For each frame, the keyframe's packet from which it can be decoded."""
    allows_shortcuts: bool


def survey(name: str, track: Track, demuxer: str) -> tuple[av.VideoFrame | None, FrameIndex | None]:
    """The first frame to decode, and an index from timestamps if they leave no doubt."""
    first = None
    times, hidden = [], []
    regular = track.codec in _ONE_FRAME_A_PACKET
    for number, packet in enumerate(track.packets()):
        check_frame_count(name, number + 1)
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
    shown = _showing_order(times, demuxer, reordered=track.decoder.has_b_frames)
    if shown is None:
        return first, None
    visible = ~np.isin(shown, hidden)
    return first, FrameIndex(shown[visible], _starts(shown, track.keyframes)[visible], True)


def _showing_order(times: list[int | None], demuxer: str, *, reordered: bool) -> Numbers | None:
    """The packets in the order of their timestamps, if the decoder could give that order."""
    if None in times or len(set(times)) < len(times):
        return None
    shown = np.argsort(np.array(times))
    shift = np.abs(shown - np.arange(len(shown))).max()
    if reordered:
        believable = demuxer in _STORES_SHOWING_ORDER and shown[0] == 0 and 0 < shift <= _MAX_SHIFT
    else:
        believable = shift == 0
    return shown if believable else None


def index_by_decoding(track: Track) -> FrameIndex:
    """Decode the whole clip, and keep the frames that come out intact."""
    interlaced = {frame.pts: frame.interlaced_frame for frame in _in_full(track)}
    shown = np.array([number for number in interlaced if number is not None], np.intp)
    starts = _starts(shown, track.keyframes)
    intact = _intact(starts, shown, track.damaged)
    shortcuts = track.codec in _SAFE_TO_SKIP and not any(interlaced.values())
    return FrameIndex(shown[intact], starts[intact], shortcuts)


def _intact(starts: Numbers, packets: Numbers, damaged: set[int]) -> NDArray[np.bool_]:
    """Damage spreads to the frames that follow, until the next keyframe."""
    rising = sorted(damaged)
    return np.searchsorted(rising, starts) == np.searchsorted(rising, packets, "right")


def _starts(shown: Numbers, keyframes: Sequence[int]) -> Numbers:
    """The last keyframe shown by each frame, which is not always the last one stored before it."""
    return np.maximum.accumulate(np.where(np.isin(shown, keyframes), shown, 0))


def decode_frames(
    track: Track,
    index: FrameIndex,
    wanted: list[int],
    keep: Callable[[int, av.VideoFrame], None],
    *,
    shortcuts: bool,
) -> bool:
    """Give `keep` each wanted frame with its place in `wanted`. True if all came, and intact."""
    places = {int(index.packets[frame]): place for place, frame in enumerate(wanted)}
    starts = set(index.starts[wanted].tolist()) if shortcuts else set()
    frames = _skipping(track, index, wanted) if shortcuts else _in_full(track)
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


def _in_full(track: Track) -> Iterator[av.VideoFrame]:
    for number, packet in enumerate(track.packets()):
        yield from track.decode(number, packet)
    yield from track.drain()


def _skipping(track: Track, index: FrameIndex, wanted: list[int]) -> Iterator[av.VideoFrame]:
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
