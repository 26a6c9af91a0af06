import io
import struct
import tracemalloc

import av
import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pydicom import uid
from pydicom.pixels import convert_color_space

from pleura.errors import ScanError
from pleura.scans import limits
from pleura.scans.dicom import pixel_data
from pleura.scans.reader import read
from pleura.scans.scan import Modality


def first(path, **options):
    return read(path, **options).frames([0])[0]


def unit(levels):
    return levels.astype(np.float32) / 255


def luma(colours):
    return colours @ [0.299, 0.587, 0.114] / 255


def saved(pixels, format, **options):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, format, **options)
    return stream.getvalue()


def jpeg_ls(pixels, layout):
    encoder = av.CodecContext.create("jpegls", "w")
    encoder.height, encoder.width, encoder.pix_fmt = *pixels.shape[:2], layout
    packets = encoder.encode(av.VideoFrame.from_ndarray(pixels, layout)) + encoder.encode(None)
    return bytes(packets[0])


def lossless_jpeg(pixels, precision):
    """Process 14 with the first predictor, and a five-bit code for each size of difference."""
    samples = pixels.reshape(*pixels.shape[:2], -1).astype(int) % 2**precision
    rows, columns, count = samples.shape
    predicted = np.roll(samples, 1, axis=1)
    predicted[1:, 0], predicted[0, 0] = samples[:-1, 0], 2 ** (precision - 1)
    bits = ""
    for difference in (samples - predicted).ravel().tolist():
        size = abs(difference).bit_length()
        bits += f"{size:05b}" + (
            f"{(difference - (difference < 0)) % 2**size:0{size}b}" * bool(size)
        )
    bits += "1" * (-len(bits) % 8)
    names = range(1, count + 1)
    segments = {
        0xC3: struct.pack(">BHHB", precision, rows, columns, count)
        + b"".join(bytes([name, 0x11, 0]) for name in names),
        0xC4: bytes([0, 0, 0, 0, 0, 17, *[0] * 11, *range(17)]),
        0xDA: bytes([count, *(part for name in names for part in (name, 0)), 1, 0, 0]),
    }
    head = b"".join(struct.pack(">BBH", 255, key, len(v) + 2) + v for key, v in segments.items())
    body = int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")
    return b"\xff\xd8" + head + body + b"\xff\xd9"


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2", "RGB"])
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("window", ["none", "standard", "halves"])
@pytest.mark.parametrize("darken", [1, 32])
def test_every_lossless_form_gives_the_bits_of_the_png(
    tmp_path, write_dicom, picture, photometric, bits, window, darken
):
    picture //= darken
    Image.fromarray(picture).save(tmp_path / "picture.png")
    white = 2**bits - 1
    stored = picture.astype(f"uint{bits}") * (white // 255)
    forms = {"MONOCHROME1": white - stored, "MONOCHROME2": stored, "RGB": np.dstack([stored] * 3)}
    width = {"none": None, "standard": white + 1, "halves": white}[window]
    path = write_dicom(
        forms[photometric],
        photometric=photometric,
        WindowCenter=width and width / 2,
        WindowWidth=width,
    )
    assert_array_equal(read(path).frames(), read(tmp_path / "picture.png").frames(), strict=True)


@pytest.mark.parametrize(
    "syntax", [*uid.UncompressedTransferSyntaxes, uid.RLELossless], ids=lambda syntax: syntax.name
)
def test_transfer_syntaxes(write_dicom, picture, syntax):
    clip = np.stack([picture, picture[::-1], picture[:, ::-1]]).astype(np.uint16) * 16
    scan = read(write_dicom(clip, syntax=syntax, BitsStored=12))
    assert_allclose(scan.frames([2, 0]), clip[[2, 0]] / 4095, atol=1e-7)


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
)
def test_no_extension_preamble_or_file_meta(write_dicom, picture, syntax):
    path = write_dicom(picture.astype(np.uint16) * 4, "IM1", syntax=syntax, bare=True)
    assert b"DICM" not in path.read_bytes()
    assert_allclose(first(path), picture / 1023 * 4, atol=1e-7)


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_lossless_compression_of_signed_values(write_dicom, volume, syntax):
    units = volume[0]
    encoded = {
        uid.JPEGLosslessSV1: lambda: lossless_jpeg(units, 12),
        uid.JPEGLSLossless: lambda: jpeg_ls(units.view(np.uint16), "gray16le"),
        uid.JPEG2000Lossless: lambda: saved(units.view(np.uint16), "JPEG2000"),
    }[syntax]()
    path = write_dicom(units, syntax=syntax, encoded=[encoded], Modality="CT")
    assert_array_equal(first(path), first(write_dicom(units, Modality="CT")))


def test_colour_lossless_jpeg(write_dicom, picture):
    colours = np.dstack([picture, picture[::-1], picture[:, ::-1]])
    encoded = [lossless_jpeg(colours, 8)]
    path = write_dicom(colours, photometric="RGB", syntax=uid.JPEGLosslessSV1, encoded=encoded)
    assert_allclose(first(path), luma(colours), atol=1e-6)


def test_colour_jpeg_ls(write_dicom, picture):
    colours = np.dstack([picture, picture[::-1], picture[:, ::-1]])
    encoded = [jpeg_ls(colours, "rgb24")]
    path = write_dicom(colours, photometric="RGB", syntax=uid.JPEGLSLossless, encoded=encoded)
    assert_allclose(first(path), luma(colours), atol=1e-6)


@pytest.mark.parametrize("last", [0, 2**15])
def test_16_bit_lossless_jpeg_with_the_largest_difference(write_dicom, picture, last):
    pixels = picture.astype(np.uint16) * 257
    pixels[0, 0], pixels[-2:] = 0, last
    encoded = [imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=16)]
    path = write_dicom(pixels, syntax=uid.JPEGLosslessSV1, encoded=encoded)
    assert_allclose(first(path), pixels / 65535, atol=1e-7)


@pytest.mark.parametrize("lossless", [True, False])
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
def test_a_jpeg_that_runs_out_is_not_filled_in(write_dicom, picture, lossless, ending):
    pixels = np.tile(picture, (4, 1)).astype(np.uint16) * 16
    whole = imagecodecs.jpeg8_encode(pixels, 100, lossless=lossless, bitspersample=12)
    options = {"syntax": uid.JPEGExtended12Bit, "BitsStored": 12}
    assert_allclose(
        first(write_dicom(pixels, encoded=[whole], **options)), pixels / 4095, atol=0.01
    )
    with pytest.raises(ScanError, match="damaged"):
        first(write_dicom(pixels, encoded=[whole[: len(whole) // 2] + ending], **options))


def test_an_unsupported_compression_is_named(write_dicom, picture):
    with pytest.raises(ScanError, match=r"High-Throughput.*export it uncompressed"):
        read(write_dicom(picture, syntax=uid.HTJ2K, encoded=[b"00"]))


def test_monochrome1_is_inverted_once_after_the_window(write_dicom):
    path = write_dicom(
        np.array([[0, 100, 150, 200, 4000]], np.uint16),
        photometric="MONOCHROME1",
        PresentationLUTShape="INVERSE",
        WindowCenter=[150.5, 9],
        WindowWidth=[101, 9],
    )
    assert_allclose(first(path), [[1, 1, 0.5, 0, 0]])


@pytest.mark.parametrize("window", [{}, {"WindowCenter": -127, "WindowWidth": 256}])
def test_a_negative_slope_is_applied_before_the_window(write_dicom, picture, window):
    path = write_dicom(255 - picture, RescaleSlope=-1, RescaleIntercept=0, **window)
    assert_array_equal(first(path), unit(picture))


@pytest.mark.parametrize(
    ("function", "expected"),
    [("LINEAR_EXACT", [0, 0.5, 1]), ("SIGMOID", 1 / (1 + np.exp([2, 0, -2])))],
)
def test_window_functions(write_dicom, function, expected):
    pixels = np.array([[90, 100, 110]], np.uint8)
    path = write_dicom(pixels, WindowCenter=100, WindowWidth=20, VOILUTFunction=function)
    assert_allclose(first(path)[0], expected, atol=1e-6)


@pytest.mark.parametrize("bits_stored", [12, 16])
def test_12_bits_in_16_are_not_nearly_black(write_dicom, bits_stored):
    path = write_dicom(np.array([[0, 819, 4095]], np.uint16), BitsStored=bits_stored)
    assert_allclose(first(path), [[0, 0.2, 1]])


def test_a_film_whose_depth_is_inferred_is_decoded_once(write_dicom, picture, monkeypatch):
    scan = read(write_dicom(picture.astype(np.uint16) * 16, syntax=uid.RLELossless))
    calls, decode = [], pixel_data._decompress
    monkeypatch.setattr(
        pixel_data, "_decompress", lambda *args: calls.append(args) or decode(*args)
    )
    assert_allclose(scan.frames()[0], picture * (16 / 4095), atol=1e-6)
    assert len(calls) == 1


def test_bits_above_those_stored_are_ignored(write_dicom):
    assert_allclose(first(write_dicom(np.array([[0x8000 + 819]], np.uint16), BitsStored=12)), 0.2)


def table(entries, first_value, bits):
    descriptor = ("US", [len(entries), first_value, bits])
    return [{"LUTDescriptor": descriptor, "LUTData": ("OW", np.array(entries, "<u2").tobytes())}]


def test_the_modality_table_replaces_the_rescale_and_feeds_the_voi_table(write_dicom):
    path = write_dicom(
        np.array([[0, 10, 11, 12, 99]], np.uint8),
        photometric="MONOCHROME1",
        RescaleSlope=7,
        RescaleIntercept=7,
        ModalityLUTSequence=table([500, 1000, 755], 10, 12),
        VOILUTSequence=table(np.arange(501) // 5, 500, 8),
    )
    assert_allclose(first(path), 1 - np.array([[0, 0, 100, 51, 51]]) / 255, atol=1e-7)


@pytest.mark.parametrize(
    ("declared", "used"), [(16, 16), (16, 15), (16, 13), (16, 8), (12, 9), (8, 12)]
)
def test_a_voi_table_spans_the_bits_that_it_uses(write_dicom, picture, declared, used):
    entries = np.linspace(0, 2**used - 1, 256).round()
    path = write_dicom(picture, VOILUTSequence=table(entries, 0, declared))
    assert_allclose(first(path), unit(picture), atol=0.001)


def test_padding_is_black_and_does_not_set_the_depth(write_dicom):
    path = write_dicom(
        np.array([[65000, 65535, 0, 819, 4095]], np.uint16),
        photometric="MONOCHROME1",
        PixelPaddingValue=("US", 65535),
        PixelPaddingRangeLimit=("US", 65000),
    )
    assert_allclose(first(path), [[0, 0, 1, 0.8, 0]])


@pytest.mark.parametrize(
    ("syntax", "entry"),
    [
        (uid.ExplicitVRLittleEndian, "<u2"),
        (uid.ExplicitVRBigEndian, ">u2"),
        (uid.RLELossless, "u1"),
    ],
)
def test_a_palette_is_applied(write_dicom, picture, syntax, entry):
    colours = np.random.default_rng(2).integers(0, 256, (256, 3))
    bits, tables = 8 * np.dtype(entry).itemsize, {}
    for name, levels in zip(("Red", "Green", "Blue"), colours.T, strict=True):
        tables[f"{name}PaletteColorLookupTableDescriptor"] = ("US", [256, 0, bits])
        tables[f"{name}PaletteColorLookupTableData"] = (levels << bits - 8).astype(entry).tobytes()
    path = write_dicom(picture, photometric="PALETTE COLOR", syntax=syntax, **tables)
    assert_allclose(first(path), luma(colours[picture]), atol=0.005)


def test_a_segmented_palette_is_expanded(write_dicom):
    discrete, linear, linear_again = [0, 2, 65535, 0], [1, 2, 26214], [2, 1, 8, 0]
    data = np.array([*discrete, *linear, 0, 1, 52428, *linear_again], "<u2").tobytes()
    tables = {}
    for name in ("Red", "Green", "Blue"):
        tables[f"{name}PaletteColorLookupTableDescriptor"] = ("US", [7, 0, 16])
        tables[f"Segmented{name}PaletteColorLookupTableData"] = data
    path = write_dicom(np.arange(7, dtype=np.uint16)[None], photometric="PALETTE COLOR", **tables)
    assert_allclose(first(path), [[1, 0, 0.2, 0.4, 0.8, 0.6, 0.4]], atol=1e-6)


@pytest.mark.parametrize("form", ["full", "422", "stale 422", "planes", "jpeg", "jpeg as RGB"])
def test_colour_is_converted_exactly_once(write_dicom, form):
    colours = np.full((16, 16, 3), (200, 40, 90), np.uint8)
    ybr = convert_color_space(colours, "RGB", "YBR_FULL")
    jpeg = {"syntax": uid.JPEGBaseline8Bit, "encoded": [saved(colours, "JPEG")]}
    photometric, options = {
        "full": ("YBR_FULL", {}),
        "422": ("YBR_FULL_422", {"PixelData": ybr[:, ::2, [0, 0, 1, 2]].tobytes()}),
        "stale 422": ("YBR_FULL_422", {}),
        "planes": ("YBR_FULL", {"PixelData": ybr.T.tobytes(), "PlanarConfiguration": 1}),
        "jpeg": ("YBR_FULL_422", jpeg),
        "jpeg as RGB": ("RGB", jpeg),
    }[form]
    path = write_dicom(ybr, photometric=photometric, **options)
    assert_allclose(first(path), luma(colours), atol=0.01)


def test_a_jpeg_with_no_colour_marker_is_what_the_header_says(write_dicom):
    colours = np.full((16, 16, 3), (200, 40, 90), np.uint8)
    stream = io.BytesIO()
    Image.frombytes("YCbCr", (16, 16), colours.tobytes()).save(stream, "JPEG")
    unmarked = [stream.getvalue().replace(b"JFIF", b"none")]
    path = write_dicom(colours, photometric="RGB", syntax=uid.JPEGBaseline8Bit, encoded=unmarked)
    assert_allclose(first(path), luma(colours), atol=0.01)


@pytest.mark.parametrize("told", ["RGB", "YBR_FULL"])
@pytest.mark.parametrize("stored", ["RGB", "YBR_FULL"])
@pytest.mark.parametrize("form", ["native", "rle", "lossless", "jfif", "adobe", "unmarked"])
def test_a_wrong_colour_space_is_noticed(write_dicom, told, stored, form):
    colours = np.broadcast_to(np.arange(0, 256, 8, np.uint8)[:, None, None], (32, 32, 3)).copy()
    colours[:8, :8] = (200, 40, 90)
    samples = convert_color_space(colours, "RGB", stored)
    stream = io.BytesIO()
    image = Image.frombytes("RGB" if form == "adobe" else "YCbCr", (32, 32), samples.tobytes())
    image.save(stream, "JPEG", quality=100, subsampling=0, keep_rgb=True)
    jpeg = stream.getvalue().replace(b"JFIF", b"none" if form == "unmarked" else b"JFIF")
    options = {
        "native": {},
        "rle": {"syntax": uid.RLELossless},
        "lossless": {"syntax": uid.JPEGLosslessSV1, "encoded": [lossless_jpeg(samples, 8)]},
    }.get(form, {"syntax": uid.JPEGBaseline8Bit, "encoded": [jpeg]})
    assert_allclose(
        first(write_dicom(samples, photometric=told, **options)), luma(colours), atol=0.01
    )


def test_axes_come_from_the_header(write_dicom):
    pixels = np.zeros((5, 4, 3), np.uint8)
    assert read(write_dicom(pixels, photometric="RGB")).frames().shape == (1, 5, 4)
    assert read(write_dicom(pixels)).frames().shape == (5, 4, 3)


@pytest.mark.parametrize("stated", [3, 7])
@pytest.mark.parametrize("fragments", [0, 1, 4])
def test_the_frames_that_are_there_count(write_dicom, fragments, stated):
    clip = np.full((3, 8, 8), [[[0]], [[51]], [[255]]], np.uint8)
    jpeg = {"syntax": uid.JPEGBaseline8Bit, "encoded": [saved(frame, "JPEG") for frame in clip]}
    path = write_dicom(
        clip, NumberOfFrames=stated, fragments=fragments, **jpeg if fragments else {}
    )
    assert_allclose(read(path).frames(), unit(clip), atol=0.005)


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.JPEGBaseline8Bit]
)
def test_only_the_frames_wanted_are_held(write_dicom, syntax):
    clip = np.full((1500, 96, 96), 51, np.uint8)
    clip[1::2] = 255 * (not syntax.is_compressed)
    encoded = [saved(clip[0], "JPEG")] * len(clip) if syntax.is_compressed else None
    path = write_dicom(clip, syntax=syntax, encoded=encoded)
    first(path)
    tracemalloc.start()
    frames = read(path).frames(range(0, 1500, 300))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(frames, np.full((5, 96, 96), 0.2), atol=0.005)
    assert peak < clip.nbytes / 5


@pytest.mark.parametrize("claim", [{"Rows": 60000, "Columns": 60000}, {"NumberOfFrames": 10**6}])
def test_limits_are_checked_from_the_header(write_dicom, picture, claim):
    with pytest.raises(ScanError, match="over the limit"):
        read(write_dicom(picture, **claim))


def test_a_deflated_header_is_inflated_only_to_the_limit(write_dicom, picture, monkeypatch):
    path = write_dicom(picture, syntax=uid.DeflatedExplicitVRLittleEndian, ICCProfile=bytes(10**6))
    monkeypatch.setattr(limits, "MAX_HEADER_BYTES", 10**5)
    with pytest.raises(ScanError, match="over the limit"):
        read(path)


def test_a_frame_larger_than_the_header_says_is_refused(write_dicom, picture):
    path = write_dicom(picture[:8], syntax=uid.JPEGBaseline8Bit, encoded=[saved(picture, "JPEG")])
    with pytest.raises(ScanError, match="damaged"):
        first(path)


def region(left, top, right, bottom, spatial_format=1):
    return {
        "RegionSpatialFormat": spatial_format,
        "RegionLocationMinX0": left,
        "RegionLocationMinY0": top,
        "RegionLocationMaxX1": right,
        "RegionLocationMaxY1": bottom,
        "PhysicalUnitsXDirection": 3,
        "PhysicalUnitsYDirection": 3,
        "PhysicalDeltaX": -0.025,
        "PhysicalDeltaY": 0.025,
    }


@pytest.mark.parametrize(
    ("regions", "kept", "spacing"),
    [
        ([region(0, 0, 31, 3, 4), region(4, 2, 19, 9)], np.s_[2:10, 4:20], (0.25, 0.25)),
        ([region(4, 2, 32, 16)], np.s_[2:, 4:], (0.25, 0.25)),
        ([region(2, 2, 9, 9), region(10, 2, 17, 9)], np.s_[2:10, 2:18], (0.25, 0.25)),
        ([region(4, 2, 60, 30)], np.s_[:], None),
    ],
    ids=["with a trace", "one past the edge", "side by side", "overrun"],
)
def test_ultrasound_is_cropped_to_its_2d_region(write_dicom, picture, regions, kept, spacing):
    scan = read(write_dicom(picture, Modality="US", SequenceOfUltrasoundRegions=regions))
    assert_array_equal(scan.frames()[0], unit(picture[kept]))
    assert (scan.stored_shape, scan.pixel_spacing_mm) == (picture.shape, spacing)


@pytest.mark.parametrize(
    ("regions", "modes", "reason"),
    [
        ([region(0, 0, 15, 15), region(16, 0, 31, 15)], None, "split"),
        ([region(0, 0, 31, 8), region(0, 7, 31, 15)], None, "split"),
        ([region(0, 0, 31, 30), region(32, 0, 63, 30)], None, "split"),
        ([region(0, 0, 31, 15, 2)], None, "M-mode"),
        ([region(0, 0, 31, 15, 3)], None, "M-mode"),
        ([region(0, 0, 63, 15), region(0, 16, 63, 31, 2)], None, "M-mode"),
        (None, "0002", "M-mode"),
        (None, "0011", ""),
        ([region(0, 0, 31, 7), region(0, 8, 31, 15, 2)], "0003", ""),
        ([region(8, 4, 20, 12) | {"RegionDataType": 2}, region(0, 0, 31, 15)], None, ""),
        ([region(0, 0, 25, 15), region(27, 0, 31, 4)], None, ""),
        ([region(0, 12, 31, 15, 4)], None, ""),
    ],
)
def test_a_split_screen_or_a_trace_is_unfit(write_dicom, picture, regions, modes, reason):
    image_type = modes and ["ORIGINAL", "PRIMARY", "", modes]
    path = write_dicom(
        picture, Modality="US", SequenceOfUltrasoundRegions=regions, ImageType=image_type
    )
    assert reason in read(path).unfit
    assert bool(read(path).unfit) == bool(reason)


@pytest.mark.parametrize(
    ("timing", "rate"),
    [
        ({"FrameTime": 40, "CineRate": 9}, 25),
        ({"FrameTimeVector": [0, 10, 30]}, 50),
        ({"FrameTime": 0, "CineRate": 9}, 9),
        ({}, None),
    ],
)
def test_frame_timing(write_dicom, picture, timing, rate):
    assert read(write_dicom(np.stack([picture] * 3), **timing)).frame_rate == rate


@pytest.mark.parametrize(
    ("sizes", "shape", "spacing"),
    [
        ({"PixelSpacing": [0.4, 0.2]}, (32, 32), (0.2, 0.2)),
        ({"PixelSpacing": [0, 0], "ImagerPixelSpacing": [0.1, 0.2]}, (16, 64), (0.1, 0.1)),
        ({"PixelAspectRatio": [3, 2]}, (24, 32), None),
    ],
)
def test_pixels_are_made_square(write_dicom, picture, sizes, shape, spacing):
    scan = read(write_dicom(picture, **sizes))
    assert (scan.frames().shape[1:], scan.pixel_spacing_mm) == (shape, spacing)


@pytest.mark.parametrize("container", ["mp4", "mpegts"])
def test_encapsulated_video_equals_the_bare_clip(tmp_path, write_dicom, picture, container):
    with av.open(str(tmp_path / "clip"), "w", format=container) as output:
        stream = output.add_stream("libx264", rate=25, height=16, width=32, pix_fmt="yuv420p")
        for shift in range(6):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, shift), "gray")))
        output.mux(stream.encode())
    path = write_dicom(
        picture,
        syntax=uid.MPEG4HP41,
        encoded=[(tmp_path / "clip").read_bytes()],
        fragments=3,
        Modality="US",
        NumberOfFrames=99,
        SequenceOfUltrasoundRegions=[region(4, 2, 19, 9)],
    )
    scan = read(path)
    assert (scan.modality, scan.frame_count, scan.frame_rate) == (Modality.ULTRASOUND, 6, 25)
    assert_array_equal(scan.frames(), read(tmp_path / "clip").frames()[:, 2:10, 4:20])


@pytest.mark.parametrize(
    ("header", "modality"),
    [
        ({"Modality": "DX"}, Modality.XRAY),
        ({"Modality": "MR"}, Modality.OTHER),
        ({"SOPClassUID": uid.ComputedRadiographyImageStorage}, Modality.XRAY),
        ({"Modality": "OT"}, None),
        ({}, None),
    ],
)
def test_the_header_wins_over_the_hint(write_dicom, picture, header, modality):
    path = write_dicom(picture, **header)
    assert (read(path).modality, read(path).stored_modality) == (modality, header.get("Modality"))
    assert read(path, modality=Modality.ULTRASOUND).modality == (modality or Modality.ULTRASOUND)
