import base64
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from PIL.ExifTags import Base as Tag

from pleura.errors import ScanError
from pleura.scans import limits
from pleura.scans.reader import read

PICTURE = np.random.default_rng(0).permutation(np.arange(24 * 32) % 256).reshape(24, 32)
BYTES, WORDS = PICTURE.astype(np.uint8), (PICTURE * 257).astype(np.uint16)
EXPECTED = (PICTURE / 255).astype(np.float32)


def channels(grey, count=3, alpha=False):
    return np.dstack([grey] * count + [np.full_like(grey, np.iinfo(grey.dtype).max)] * alpha)


def pillow(pixels, format, mode=None, **options):
    return lambda path: (
        Image.fromarray(pixels).convert(mode) if mode else Image.fromarray(pixels)
    ).save(path, format, **options)


def opencv(pixels, suffix):
    return lambda path: path.write_bytes(cv2.imencode(suffix, pixels)[1])


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def png(columns, rows, depth, colour_type, data):
    header = struct.pack(">IIBBBBB", columns, rows, depth, colour_type, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(data), b"IEND"]
    body = b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    return lambda path: path.write_bytes(b"\x89PNG\r\n\x1a\n" + body)


def grey_alpha_png(words):
    rows = channels(words, 1, alpha=True).astype(">u2")
    return png(*words.shape[::-1], 16, 4, b"".join(b"\0" + row.tobytes() for row in rows))


def pages(frames, format, **options):
    first, *others = map(Image.fromarray, frames)
    return lambda path: first.save(path, format, save_all=True, append_images=others, **options)


DEEP_FORMS = {
    "png grey 16": lambda words: pillow(words, "PNG"),
    "png grey alpha 16": grey_alpha_png,
    "png rgb 16": lambda words: opencv(channels(words), ".png"),
    "png rgba 16": lambda words: opencv(channels(words, alpha=True), ".png"),
    "tiff grey 16": tiff,
    "tiff big-endian 16": lambda words: tiff(words, byteorder=">"),
    "tiff rgb 16": lambda words: tiff(channels(words)),
    "tiff rgb big-endian 16": lambda words: tiff(channels(words), byteorder=">"),
    "tiff rgb deflate 16": lambda words: tiff(channels(words), byteorder=">", compression="zlib"),
    "tiff rgb lzw 16": lambda words: opencv(channels(words), ".tiff"),
    "tiff 32": lambda words: tiff(words.astype(np.uint32)),
}
LOSSLESS_FORMS = {name: form(WORDS) for name, form in DEEP_FORMS.items()} | {
    "png grey": pillow(BYTES, "PNG"),
    "png rgb": pillow(BYTES, "PNG", "RGB"),
    "png rgba": pillow(BYTES, "PNG", "RGBA"),
    "png grey alpha": pillow(BYTES, "PNG", "LA"),
    "png palette": pillow(BYTES, "PNG", "P"),
    "bmp grey": pillow(BYTES, "BMP"),
    "bmp rgb": pillow(BYTES, "BMP", "RGB"),
    "webp": pillow(BYTES, "WEBP", lossless=True),
    "tiff lzw": pillow(BYTES, "TIFF", compression="tiff_lzw"),
    "tiff cmyk": pillow(BYTES, "TIFF", "CMYK"),
    "tiff float": tiff(EXPECTED),
    "tiff float to 255": tiff(BYTES.astype(np.float32)),
    "tiff min-is-white": tiff(~BYTES, photometric="miniswhite"),
    "tiff min-is-white 16": tiff(~WORDS, photometric="miniswhite"),
    "bigtiff": tiff(BYTES, bigtiff=True),
    "gif": pillow(BYTES, "GIF"),
}
CLIP = [np.roll(BYTES, shift, axis=0) for shift in range(4)]
CLIP_FORMS = {
    "tiff pages": pages(CLIP, "TIFF"),
    "animated png": pages(CLIP, "PNG", duration=50),
    "animated png with stand-in": pages([~BYTES, *CLIP], "PNG", duration=50, default_image=True),
    "animated webp": pages(CLIP, "WEBP", duration=50, lossless=True),
}


@pytest.fixture
def saved(tmp_path):
    def save_and_read(save):
        save(tmp_path / "scan")
        return read(tmp_path / "scan")

    return save_and_read


@pytest.mark.parametrize("form", LOSSLESS_FORMS)
def test_every_lossless_form_gives_the_same_bits(saved, form):
    scan = saved(LOSSLESS_FORMS[form])
    assert (scan.frame_count, scan.shape, scan.stored_shape) == (1, (24, 32), (24, 32))
    assert scan.frames().tobytes() == EXPECTED.tobytes()


@pytest.mark.parametrize("form", DEEP_FORMS)
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_pictures_keep_every_bit_and_fill_the_range(saved, form, bits):
    words = np.random.default_rng(1).integers(0, 2**bits, (9, 11), np.uint16)
    frame = saved(DEEP_FORMS[form](words)).frames()[0]
    np.testing.assert_allclose(frame, words / (2**bits - 1), rtol=1e-6)


def test_a_dark_picture_widened_to_16_bits_is_not_brightened(saved):
    narrow = saved(pillow(BYTES // 20, "PNG")).frames()
    wide = saved(pillow((BYTES // 20).astype(np.uint16) * 257, "PNG")).frames()
    np.testing.assert_array_equal(wide, narrow)


def test_all_pages_share_one_depth(saved):
    scan = saved(pages([np.full((4, 5), peak, np.uint16) for peak in (200, 4000)], "TIFF"))
    np.testing.assert_allclose(scan.frames([0]), 200 / 4095)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int16, np.int32])
def test_negative_values_are_stretched(saved, dtype):
    scan = saved(tiff(np.array([[-50, 0, 50]], dtype), photometric="minisblack"))
    np.testing.assert_array_equal(scan.frames(), [[[0, 0.5, 1]]])


def test_extreme_floats_do_not_overflow(saved):
    scan = saved(tiff(np.float32([[-3e38, 0, 3e38]]), photometric="minisblack"))
    np.testing.assert_array_equal(scan.frames(), [[[0, 0.5, 1]]])


def test_colour_is_bt601_over_black(saved):
    colours = np.uint8([[[255, 0, 0, 255], [0, 255, 0, 255], [0, 0, 255, 255], [255] * 3 + [51]]])
    frame = saved(pillow(colours, "PNG")).frames()[0]
    np.testing.assert_allclose(frame, [[0.299, 0.587, 0.114, 0.2]], rtol=1e-6)


def test_a_transparent_palette_entry_is_black(saved):
    frame = saved(pillow(BYTES, "PNG", "P", transparency=200)).frames()[0]
    np.testing.assert_array_equal(frame, np.where(BYTES == 200, 0, EXPECTED))


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg(saved, mode):
    frame = saved(pillow(BYTES, "JPEG", mode, quality=100)).frames()[0]
    np.testing.assert_allclose(frame, EXPECTED, atol=0.02)


@pytest.mark.parametrize("shape", [(3, 5, 3), (5, 3, 3), (3, 3, 3)])
def test_a_colour_still_is_never_a_clip(saved, shape):
    assert saved(pillow(np.zeros(shape, np.uint8), "TIFF")).frames().shape == (1, *shape[:2])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("code", range(1, 9))
def test_exif_orientation(saved, format, code):
    stored = Image.fromarray(saved(pillow(BYTES, format)).frames()[0])
    exif = stored.getexif()
    exif[Tag.Orientation] = code
    upright = np.asarray(ImageOps.exif_transpose(stored))
    scan = saved(pillow(BYTES, format, exif=exif))
    assert (scan.shape, scan.stored_shape) == (upright.shape, BYTES.shape)
    np.testing.assert_array_equal(scan.frames()[0], upright)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("exif", [b"Exif\0\0" + bytes(40), b"Exif\0\0II*\0"])
def test_a_picture_whose_exif_cannot_be_read_is_read_as_stored(saved, format, exif):
    expected = saved(pillow(BYTES, format)).frames()
    scan = saved(pillow(BYTES, format, exif=exif, dpi=(72, 72)))
    np.testing.assert_array_equal(scan.frames(), expected)


def test_a_large_picture_with_colour_in_some_rows_only(saved):
    pixels = channels(np.tile(BYTES, (21, 13)))
    pixels[170:190, :, 0], pixels[-1, -1] = 0, (0, 0, 255)
    expected = pixels @ [0.299, 0.587, 0.114] / 255
    np.testing.assert_allclose(saved(pillow(pixels, "PNG")).frames()[0], expected, atol=1e-6)


@pytest.mark.parametrize("form", CLIP_FORMS)
def test_pages_and_animations_are_clips(saved, form):
    scan = saved(CLIP_FORMS[form])
    assert (scan.frame_count, scan.frame_rate) == (4, None if "tiff" in form else 20)
    np.testing.assert_allclose(scan.frames([3, 1]), np.array(CLIP)[[3, 1]] / 255, rtol=1e-6)


def test_extra_pictures_of_a_jpeg_are_not_frames(saved):
    assert saved(pages(CLIP, "MPO")).frame_count == 1


def test_a_tiff_thumbnail_is_not_a_frame(saved):
    def save(path):
        tifffile.imwrite(path, BYTES[::2, ::2], subfiletype=1)
        tifffile.imwrite(path, BYTES, append=True)

    np.testing.assert_array_equal(saved(save).frames(), [EXPECTED])


@pytest.mark.parametrize(
    ("save", "reason"),
    [
        (pages([BYTES, BYTES[:9]], "TIFF"), "differ in size"),
        (tiff(np.full((2, 2), np.nan, np.float32)), "not finite"),
        (tiff(np.stack([WORDS] * 3), photometric="rgb", planarconfig="separate"), "16-bit colour"),
        (png(9_000, 9_000, 8, 0, b""), "over the limit"),
        (png(90_000, 90_000, 8, 0, b""), "over the limit"),
    ],
)
def test_refusals(saved, save, reason):
    with pytest.raises(ScanError, match=reason):
        saved(save).frames()


@pytest.mark.parametrize("form", CLIP_FORMS)
@pytest.mark.parametrize("limit", ["MAX_FRAMES", "MAX_PIXELS_AT_ONCE"])
def test_a_clip_over_a_limit_is_refused(saved, monkeypatch, form, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(ScanError, match="over the limit of 3"):
        saved(CLIP_FORMS[form]).frames()


@pytest.mark.parametrize("format", ["PNG", "JPEG", "BMP"])
def test_pixels_are_not_decoded_until_asked_for(tmp_path, format):
    path = tmp_path / "cut"
    pillow(np.tile(BYTES, (1, 2)), format)(path)
    path.write_bytes(path.read_bytes()[:-200])
    scan = read(path)
    with pytest.raises(ScanError, match="cut short"):
        scan.frames()


ALL_FORMS = LOSSLESS_FORMS | CLIP_FORMS | {"jpeg": pillow(BYTES, "JPEG")}


@pytest.mark.filterwarnings(r"ignore:::PIL\..*")
@pytest.mark.parametrize("family", ["png", "tiff", "lzw", "jpeg", "bmp", "webp"])
@given(data=st.data())
def test_an_altered_still_gives_an_error_or_valid_frames(tmp_path, capfd, family, data):
    path = tmp_path / "altered"
    ALL_FORMS[data.draw(st.sampled_from([form for form in ALL_FORMS if family in form]))](path)
    content = bytearray(path.read_bytes())
    places = st.integers(0, len(content) - 1)
    for place, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=8)):
        content[place] = value
    path.write_bytes(content[: data.draw(st.none() | places)])
    try:
        scan = read(path)
        frames = scan.frames([0, -1])
    except ScanError as error:
        assert error.name == str(path)
    else:
        assert frames.shape == (2, *scan.shape)
        assert 0 <= frames.min() <= frames.max() <= 1
    assert capfd.readouterr().err == ""


# Made with libheif, since Pleura installs no encoder: 64 by 96, a square of 200 at the top left,
# and a quarter turn clockwise that both the container and EXIF state, as in a phone's photograph.
TURNED_HEIC = (
    "AAAAHGZ0eXBoZWl4AAAAAG1pZjFoZWl4bWlhZgAAAZltZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAADRpbG9jAAAAAERAAAIAAQAAAAABvQABAAAAAAAAAB4AAgAAAAAB2wABAAAAAAAAACQAAAA4aWluZgAAAAAA"
    "AgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA2GlwcnAAAAC4"
    "aXBjbwAAAHJodmNDAQQIAAAAn/gAAAAAHvAA/Pz4+AAADwNgAAEAF0ABDAH//wQIAAADAJ/4AAADAAAeugJAYQABACZC"
    "AQEECAAAAwCf+AAAAwAAHsDCBBZbqSSmubAgAAADAyAAAAMAIWIAAQAHRAHBcrAiQAAAABNjb2xybmNseAABAA0ABoAA"
    "AAAUaXNwZQAAAAAAAABgAAAAQAAAAA5waXhpAAAAAAEIAAAACWlyb3QDAAAAGGlwbWEAAAAAAAAAAQABBYECAwSFAAAA"
    "GmlyZWYAAAAAAAAADmNkc2MAAgABAAEAAABKbWRhdAAAABooAa4TwDuI6/X/4DErn//zUi+P//etaRDi8AAAAAZFeGlm"
    "AABNTQAqAAAACAABARIAAwAAAAEABgAAAAAAAA=="
)


def test_a_heic_photograph_is_turned_once(tmp_path):
    pytest.importorskip("pi_heif")
    path = tmp_path / "photo.heic"
    path.write_bytes(base64.b64decode(TURNED_HEIC))
    expected = np.zeros((96, 64))
    expected[:32, 32:] = 200 / 255
    assert np.allclose(read(path).frames()[0], expected, atol=0.02)
    path.write_bytes(path.read_bytes()[:460])
    with pytest.raises(ScanError, match="damaged"):
        read(path).frames()
