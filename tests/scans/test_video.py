import io
import struct
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pleura.errors import ScanError
from pleura.scans import limits
from pleura.scans.reader import read
from pleura.scans.source import VIDEO_SIGNATURES, Source
from pleura.scans.video import _Track, read_video

ROWS, COLUMNS, COUNT = 48, 64, 40


def x264(parameters):
    return {"options": {"x264-params": f"keyint=12:scenecut=0:b-adapt=0:{parameters}"}}


KINDS = {
    "h264.mp4": {"muxing": {"movflags": "faststart"}} | x264("bframes=3"),
    "open-gop.mp4": x264("open-gop=1:bframes=4"),
    "intra-refresh.mp4": x264("intra-refresh=1:bframes=0"),
    "interlaced.mp4": x264("interlaced=1"),
    "fragments.mp4": {"muxing": {"movflags": "frag_keyframe+empty_moov"}} | x264("bframes=2"),
    "hevc.mov": {
        "codec": "libx265",
        "options": {"x265-params": "log-level=none:keyint=12:pools=none"},
    },
    "h264.avi": x264("bframes=3"),
    "h264.mkv": x264("bframes=3"),
    "h264.ts": x264("bframes=3"),
    "h264.m2ts": x264("bframes=3"),
    "bare.h264": x264("bframes=3"),
    "mpeg4.avi": {"codec": "mpeg4"},
    "mpeg4-b.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "mjpeg.avi": {"codec": "mjpeg", "layout": "yuvj420p"},
    "mpeg2.mpeg": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "bare.m2v": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "vp8.webm": {"codec": "libvpx"},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "12", "cpu-used": "8"}},
    "wmv2.wmv": {"codec": "wmv2"},
    "clip.gif": {"codec": "gif", "layout": "gray"},
}


def pictures(count=COUNT, shape=(ROWS, COLUMNS)):
    """A drifting texture that brightens, so that no two frames are alike."""
    texture = np.random.default_rng(0).integers(30, 90, shape)
    return [(np.roll(texture, n, axis=1) + 3 * (n % 50)).astype(np.uint8) for n in range(count)]


def write(
    path,
    frames=None,
    *,
    codec="libx264",
    layout="yuv420p",
    options=None,
    muxing=None,
    prepare=lambda stream: None,
    first_time=0,
):
    frames = pictures() if frames is None else frames
    frames = [
        av.VideoFrame.from_ndarray(np.dstack([frame] * 3), "rgb24")
        if isinstance(frame, np.ndarray)
        else frame
        for frame in frames
    ]
    # On AVX-512, x264's macroblock tree makes two encodings of the same frames differ.
    repeatable = {"threads": "1"} | ({"mbtree": "0"} if codec == "libx264" else {})
    with av.open(str(path), "w", options=muxing) as container:
        stream = container.add_stream(codec, rate=25, options=repeatable | (options or {}))
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = frames[0].width, frames[0].height, layout
        prepare(stream)
        for time, frame in enumerate(frames, first_time):
            frame.pts = time
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def add_sound(container):
    stream = container.add_stream("aac", rate=8000, layout="mono")
    silence = av.AudioFrame.from_ndarray(np.zeros((1, 8192), np.float32), "fltp", "mono")
    silence.sample_rate, silence.pts = 8000, 0
    container.mux(stream.encode(silence) + stream.encode())


def add_cover(container):
    cover = container.add_stream("mjpeg", width=256, height=256, pix_fmt="yuvj420p")
    cover.disposition = av.stream.Disposition.attached_pic
    return lambda: container.mux(cover.encode(av.VideoFrame(256, 256, "yuvj420p")))


def played(path):
    """What a plain player shows, to within the rounding of 8 bits."""
    with av.open(str(path)) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    return np.array(frames)[..., 1] / 255


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return {name: write(folder / name, **settings) for name, settings in KINDS.items()}


@pytest.fixture
def fed_packets(monkeypatch):
    numbers, decode = [], _Track.decode

    def counting(track, number, packet):
        numbers.append(number)
        return decode(track, number, packet)

    monkeypatch.setattr(_Track, "decode", counting)
    return numbers


@pytest.mark.parametrize("kind", KINDS)
def test_any_frames_equal_those_of_a_full_decode(clips, kind):
    scan = read(clips[kind])
    everything = scan.frames()
    assert (scan.frame_count, scan.shape, scan.frame_rate) == (COUNT, (ROWS, COLUMNS), 25)
    assert everything.dtype == np.float32
    np.testing.assert_allclose(everything, played(clips[kind]), atol=3 / 255)
    for wanted in [*([n] for n in range(COUNT)), [4, 12, 20, 28, 36], [39, 0, 11, 11, 23]]:
        np.testing.assert_array_equal(scan.frames(wanted), everything[wanted])


def test_only_the_packets_needed_are_decoded(tmp_path, fed_packets):
    scan = read(write(tmp_path / "long.mp4", pictures(300), **x264("bframes=3")))
    assert fed_packets == [0]
    scan.frames([100, 290])
    assert len(fed_packets) < 20


def test_the_extension_is_ignored(clips, tmp_path):
    for name in ("clip.avi", "clip.png", "clip.m3u8", "no extension", "a:b+(1)%d.MP4"):
        (tmp_path / name).write_bytes(clips["h264.mp4"].read_bytes())
        assert read(tmp_path / name).frame_count == COUNT


def test_a_clip_is_read_from_any_stream(clips):
    data = clips["h264.ts"].read_bytes()
    scan = read_video(Source("inner", lambda: io.BytesIO(data)))
    np.testing.assert_array_equal(scan.frames([7]), read(clips["h264.ts"]).frames([7]))


@pytest.mark.parametrize("claimed", [0, 7, 4000])
def test_a_wrong_frame_count_in_the_header_is_ignored(clips, tmp_path, claimed):
    data = bytearray(clips["mpeg4.avi"].read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, claimed)
    struct.pack_into("<I", data, data.index(b"strh") + 40, claimed)
    (tmp_path / "clip.avi").write_bytes(data)
    assert len(read(tmp_path / "clip.avi").frames()) == COUNT


def test_frames_cut_by_an_edit_list_are_left_out(clips, tmp_path):
    scan = read(write(tmp_path / "trimmed.mp4", first_time=-5, **KINDS["h264.mp4"]))
    whole = read(clips["h264.mp4"]).frames()
    np.testing.assert_array_equal(scan.frames(), whole[5:])
    np.testing.assert_array_equal(scan.frames([1, 30]), whole[[6, 35]])


def test_a_frame_wrongly_marked_as_a_keyframe_is_not_a_start(tmp_path):
    path = write(tmp_path / "clip.mp4", codec="mpeg4")
    whole = read(path).frames()
    path.write_bytes(path.read_bytes().replace(b"stss", b"free"))  # Now all count as keyframes.
    np.testing.assert_array_equal(read(path).frames([17]), whole[[17]])


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_the_display_matrix_is_applied(clips, tmp_path, turns, mirrored):
    path = write(
        tmp_path / "phone.mp4",
        prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored),
        **KINDS["h264.mp4"],
    )
    upright = np.rot90(read(clips["h264.mp4"]).frames([5])[0], turns)
    scan = read(path)
    assert (scan.shape, scan.stored_shape) == (upright.shape, (ROWS, COLUMNS))
    np.testing.assert_array_equal(scan.frames([5])[0], np.fliplr(upright) if mirrored else upright)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.ts"])
@pytest.mark.parametrize(
    ("aspect", "degrees", "shape"),
    [(Fraction(9, 8), 0, (48, 72)), (Fraction(3, 4), 0, (64, 64)), (Fraction(2), 90, (128, 48))],
)
def test_pixels_are_made_square(tmp_path, name, aspect, degrees, shape):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = aspect
        stream.set_display_rotation(degrees)

    scan = read(write(tmp_path / name, pictures(5), prepare=prepare))
    if degrees and name.endswith(".ts"):  # A transport stream has no display matrix.
        shape = shape[::-1]
    assert (scan.frames().shape, scan.stored_shape) == ((5, *shape), (ROWS, COLUMNS))


@pytest.mark.parametrize(
    ("layout", "colour_range", "stored", "expected"),
    [
        ("yuv444p", 0, [4, 16, 89, 235, 250], [0, 0, 1 / 3, 1, 1]),
        ("yuv444p", 2, [0, 51, 255], [0, 0.2, 1]),
        ("gray", 0, [0, 51, 255], [0, 0.2, 1]),
        ("yuv420p10le", 1, [64, 65, 940], [0, 1 / 876, 1]),
        ("gray16le", 2, [0, 1, 65535], [0, 1 / 65535, 1]),
    ],
)
def test_range_and_depth(tmp_path, layout, colour_range, stored, expected):
    frame = av.VideoFrame(16, 16, layout)
    frame.color_range = colour_range
    luma = np.frombuffer(frame.planes[0], "<u2" if layout.endswith("le") else "u1")
    luma[: len(stored)] = stored
    path = write(
        tmp_path / "clip.mkv",
        [frame],
        codec="ffv1",
        layout=layout,
        prepare=lambda stream: setattr(stream.codec_context, "color_range", colour_range),
    )
    np.testing.assert_allclose(read(path).frames()[0, 0, : len(stored)], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [("a.avi", "rawvideo", "bgr24"), ("a.mov", "png", "rgb24"), ("a.mov", "qtrle", "rgb24")],
)
def test_lossless_video_equals_the_same_picture_as_a_still(tmp_path, name, codec, layout):
    frames = pictures(3, (21, 36))
    Image.fromarray(frames[2]).save(tmp_path / "still.png")
    clip = read(write(tmp_path / name, frames, codec=codec, layout=layout))
    np.testing.assert_array_equal(clip.frames([2]), read(tmp_path / "still.png").frames())


@pytest.mark.parametrize(
    ("name", "layout"), [("a.avi", "yuyv422"), ("a.mov", "uyvy422"), ("a.avi", "nv12")]
)
def test_packed_luma(tmp_path, name, layout):
    path = write(tmp_path / name, pictures(2), codec="rawvideo", layout=layout)
    np.testing.assert_allclose(read(path).frames(), np.array(pictures(2)) / 255, atol=2 / 255)


def test_frames_of_a_new_size_take_the_first_size(tmp_path):
    parts = [
        write(tmp_path / "part.h264", [np.full(shape, value, np.uint8)] * 6).read_bytes()
        for shape, value in [((48, 64), 51), ((96, 128), 204)]
    ]
    (tmp_path / "joined.h264").write_bytes(b"".join(parts))
    frames = read(tmp_path / "joined.h264").frames()
    assert frames.shape == (12, 48, 64)
    np.testing.assert_allclose(frames.mean(axis=(1, 2)), [0.2] * 6 + [0.8] * 6, atol=0.01)


def test_sound_and_cover_art_are_ignored(tmp_path):
    def prepare(stream):
        write_cover = add_cover(stream.container)
        add_sound(stream.container)
        write_cover()

    assert read(write(tmp_path / "a.mp4", prepare=prepare)).frames().shape == (COUNT, ROWS, COLUMNS)


def test_sound_with_only_cover_art_is_refused(tmp_path):
    with av.open(str(tmp_path / "song.mp4"), "w") as container:
        write_cover = add_cover(container)
        add_sound(container)
        write_cover()
    with pytest.raises(ScanError, match="sound but no video"):
        read(tmp_path / "song.mp4")


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile target.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.6,\n{target}\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.6,\nfile://{target}\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.m3u8", "list.ffconcat", "list.mp4"])
def test_a_playlist_is_not_followed(clips, tmp_path, name, text):
    target = tmp_path / "target.ts"
    target.write_bytes(clips["h264.ts"].read_bytes())
    (tmp_path / name).write_text(text.format(target=target))
    with pytest.raises(ScanError, match="not a picture or a video"):
        read(tmp_path / name)


def test_the_decoder_can_open_no_other_file(clips, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "target.ts").write_bytes(clips["h264.ts"].read_bytes())
    playlist = b"ffconcat version 1.0\nfile target.ts\n"
    monkeypatch.setitem(VIDEO_SIGNATURES, "concat", b"ffconcat")
    with pytest.raises(ScanError):
        read_video(Source("list", lambda: io.BytesIO(playlist)))


@pytest.mark.parametrize(
    "kind", ["h264.mp4", "h264.mkv", "h264.ts", "mpeg4.avi", "mjpeg.avi", "mpeg2.mpeg", "clip.gif"]
)
@pytest.mark.parametrize("lost", [0.02, 0.07, 0.15])
def test_a_cut_clip_keeps_only_whole_frames(tmp_path, kind, lost):
    noise = np.random.default_rng(0).integers(0, 256, (COUNT, ROWS, COLUMNS), np.uint8)
    path = write(tmp_path / kind, noise, **KINDS[kind])
    whole = {frame.tobytes() for frame in read(path).frames()}
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * (1 - lost))])
    frames = read(path).frames()
    assert COUNT / 2 < len(frames) <= COUNT
    assert all(frame.tobytes() in whole for frame in frames)


def test_frames_that_depend_on_damage_are_refused(clips, tmp_path):
    with av.open(str(clips["h264.mp4"])) as container:
        position = [packet.pos for packet in container.demux()][13]
    data = bytearray(clips["h264.mp4"].read_bytes())
    data[position : position + 8] = b"\xff" * 8
    (tmp_path / "a.mp4").write_bytes(data)
    scan = read(tmp_path / "a.mp4")
    np.testing.assert_array_equal(scan.frames([3, 30]), read(clips["h264.mp4"]).frames([3, 30]))
    with pytest.raises(ScanError, match="damaged"):
        scan.frames([20])


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_an_altered_clip_gives_an_error_or_valid_frames(clips, tmp_path, capfd, kind, data):
    content = bytearray(clips[kind].read_bytes())
    places = st.integers(0, len(content) - 1) | st.integers(0, 800)
    for place, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=8)):
        content[place] = value
    (tmp_path / kind).write_bytes(content[: data.draw(st.none() | places)])
    try:
        scan = read(tmp_path / kind)
        frames = scan.frames([0, -1])
    except ScanError as error:
        assert error.name == str(tmp_path / kind)
    else:
        assert frames.shape == (2, *scan.shape)
        assert 0 <= frames.min() <= frames.max() <= 1
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", ["h264.mp4", "mpeg4.avi", "clip.gif"])
@pytest.mark.parametrize("limit", ["MAX_FRAMES", "MAX_FRAME_PIXELS"])
def test_a_clip_over_a_limit_is_refused(clips, monkeypatch, fed_packets, kind, limit):
    monkeypatch.setattr(limits, limit, 20)
    with pytest.raises(ScanError, match=r"over the limit of (20 frames|80,000,000 pixels)"):
        read(clips[kind])
    assert len(fed_packets) <= 1


def test_a_header_that_claims_a_huge_frame_is_refused(clips, tmp_path):
    data = bytearray(clips["clip.gif"].read_bytes())
    struct.pack_into("<HH", data, 6, 12_000, 12_000)
    (tmp_path / "huge.gif").write_bytes(data)
    with pytest.raises(ScanError, match="over the limit"):
        read(tmp_path / "huge.gif")


def test_too_many_frames_at_once_are_refused(clips, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PIXELS_AT_ONCE", 5 * ROWS * COLUMNS)
    scan = read(clips["h264.mp4"])
    assert len(scan.frames(range(5))) == 5
    with pytest.raises(ScanError, match="at most 5 frames"):
        scan.frames()


def test_threads_can_share_a_scan(clips):
    scan = read(clips["h264.mp4"])
    with ThreadPoolExecutor(4) as pool:
        frames = list(pool.map(lambda n: scan.frames([n])[0], range(COUNT)))
    np.testing.assert_array_equal(frames, scan.frames())
