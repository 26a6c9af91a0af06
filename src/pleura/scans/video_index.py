"""Which packet holds each frame of a clip, and decoding only the packets that a frame needs.

Packets are numbered in the file's order, and frames in the order shown.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import av
import numpy as np
from av.video.frame import PictureType
from numpy.typing import NDArray

from pleura.scans.limits import check_frame_count
from pleura.scans.video_track import Track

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
