"""A file's video track: its packets in order, and a decoder whose frames name their packets."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import av
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.stream import VideoStream

from pleura.errors import ScanError
from pleura.scans import limits
from pleura.scans.source import Source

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
        raise ScanError(name, "the file holds sound but no video; export the clip again")
    readable = [stream for stream in videos if stream.codec_context is not None]
    if not readable:
        raise ScanError(name, "the file holds no video that can be read; export it as H.264 MP4")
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
