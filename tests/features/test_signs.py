from dataclasses import replace

import av
import numpy as np
import pytest

import pleura
from pleura.errors import Refusal
from pleura.features.signs import SIGN_COLUMNS, SIGN_FEATURES, measure_signs
from pleura.imaging.resizing import resize
from pleura.scans.scan import Scan
from pleura.scans.simulator import simulate_clip


@pytest.fixture(scope="module")
def clip():
    return simulate_clip("normal", seed=4, probe="convex", b_lines=3)


@pytest.mark.parametrize("seed", range(6))
def test_signs_match_the_truth_while_the_probe_moves(seed):
    made = simulate_clip(
        "normal",
        seed=seed,
        probe=["linear", "convex"][seed // 3],
        b_lines=seed,
        sliding=seed % 2 == 0,
        probe_motion_mm=2,
    )
    truth = made.truth
    row = measure_signs(replace(made.scan, pixel_spacing_mm=(truth.pixel_spacing_mm,) * 2)).row()
    assert row["probe"] == truth.probe
    assert abs(row["b_line_count"] - truth.b_lines) <= 1
    assert (row["sliding"] >= 0.5) == truth.sliding
    assert row["pleural_depth_mm"] == pytest.approx(truth.pleural_depth_mm, abs=1.2)


def test_grades_and_scores_follow_the_loss_of_air():
    dry, wet, white, airless = (
        measure_signs(simulate_clip("normal", seed=2, frames=4, **findings).scan)
        for findings in (
            {"b_lines": 0, "a_lines": 3},
            {"b_lines": 4},
            {"b_lines": 8, "coalescence": 0.8, "irregularity": 0.8, "pleural_thickness_mm": 1.5},
            {"b_lines": 4, "consolidation_mm": 12},
        )
    )
    assert [signs.grade for signs in (dry, wet, white, airless)] == [0, 1, 2, 3]
    assert dry.a_lines.score > 0.5 > dry.b_lines.score
    assert white.a_lines.score < dry.a_lines.score
    assert wet.b_lines.score > 0.5
    assert white.irregularity > dry.irregularity
    assert white.pleural_line.thickness > dry.pleural_line.thickness


def test_no_pleural_line_means_no_signs_and_no_grade():
    speckle = np.random.default_rng(0).normal(0, 0.02, (256, 256))
    signs = measure_signs(Scan.from_array(np.linspace(0.7, 0.2, 256)[:, None] + speckle))
    assert [words.partition(":")[0] for words in signs.in_words()] == ["Not assessable"]
    assert signs.grade is signs.row()["b_lines"] is signs.row()["pleural_depth"] is None
    assert np.isfinite(signs.features()[0])


def test_an_echo_free_pool_is_effusion_and_holds_no_lines():
    frame = simulate_clip("normal", seed=2, probe="linear", b_lines=3, frames=1).scan.frames()[0]
    rows, columns = frame.shape
    across = slice(3 * columns // 10, 7 * columns // 10)
    frame[4 * rows // 10 : 7 * rows // 10, across] = 0.02
    frame[7 * rows // 10 : 8 * rows // 10, across] = 0.8
    signs = measure_signs(Scan.from_array(frame))
    assert "Possible effusion" in signs.in_words()
    assert not (signs.consolidation.present or signs.a_lines.rows or signs.b_lines.rays)
    assert signs.grade is None


def test_the_double_lung_point_is_found_where_wet_lung_meets_dry():
    wet = {"seed": 1, "frames": 6, "probe": "convex", "b_lines": 6, "coalescence": 0.7}
    half, whole = (
        measure_signs(simulate_clip("normal", double_lung_point=point, **wet).scan)
        for point in (True, False)
    )
    assert half.double_lung_point == pytest.approx(80, abs=6)
    assert whole.double_lung_point is None


def test_real_scans_are_not_read_beyond_what_they_show(shared_data):
    def read(name):
        (scan,) = pleura.signs_of(next(shared_data.glob(name)))
        return scan

    dark = read("lus/*/Reg_recommendations_alines_mov1.mov").signs
    assert (dark.grade, dark.b_lines.merged, bool(dark.a_lines.rows)) == (0, False, True)
    deep = read("lus/*/Cov-Atlas-Day+2.gif").signs
    assert deep.pleural_line.rows[deep.pleural_line.seen].min() > 0.4 * 192
    assert not deep.consolidation.present
    fluid = read("lus/*/Pneu_Avi_Video_006.mp4").signs
    assert (fluid.effusion.present, fluid.a_lines.rows, fluid.b_lines.rays) == (True, (), ())
    unclear = read("lus-blues/videos/patient_29_L1.mp4")
    assert (unclear.status, unclear.signs.grade) == ("uncertain", None)
    heart = read("formats/ultrasound/cine_jpeg_fragmented.dcm")
    assert (heart.status, heart.reason.code) == ("refused", "not_lung")


def test_noise_is_not_sliding():
    frames = simulate_clip("pneumothorax", seed=1).scan.frames()
    noisy = frames + (frames > 0) * np.random.default_rng(0).normal(0, 0.05, frames.shape)
    assert measure_signs(Scan.from_array(noisy.clip(0, 1), frame_rate=15)).sliding.score < 0.5


@pytest.mark.parametrize("numbers", [[0], [0] * 20, [0, 1, 2]], ids=["still", "frozen", "short"])
def test_sliding_is_empty_without_enough_motion(clip, numbers):
    signs = measure_signs(Scan.from_array(clip.scan.frames(numbers), frame_rate=15))
    assert signs.row()["sliding"] is None
    assert signs.row()["pleural_depth_mm"] is None
    features = dict(zip(SIGN_FEATURES, signs.features(), strict=True))
    assert np.isnan(features["sliding"])
    assert features["b_line_count"] == 3


@pytest.mark.parametrize("place", [0, 0.5, 1], ids=["start", "middle", "end"])
@pytest.mark.parametrize("length", [6, 90])
def test_a_freeze_changes_no_feature(clip, place, length):
    frames = clip.scan.frames()
    counts = np.ones(len(frames), int)
    counts[round(place * (len(frames) - 1))] += length
    before, after = (
        measure_signs(Scan.from_array(one, frame_rate=15))
        for one in (frames, frames.repeat(counts, axis=0))
    )
    np.testing.assert_array_equal(after.features(), before.features())
    assert (frames.repeat(counts, axis=0)[after.frame] == frames[before.frame]).all()


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_a_freeze_is_found_through_compression_and_a_ticking_clock(clip, tmp_path, codec):
    def sliding(numbers):
        rows, columns = clip.scan.shape
        with av.open(str(tmp_path / "clip.mp4"), "w") as output:
            stream = output.add_stream(codec, 15, height=rows, width=columns, gop_size=20)
            for tick, frame in enumerate((255 * clip.scan.frames(numbers)).astype(np.uint8)):
                frame[:8, :24] = 255 * (tick // 5 % 2)
                output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
            output.mux(stream.encode())
        return measure_signs(pleura.read(tmp_path / "clip.mp4")).row()["sliding"]

    numbers = list(range(clip.scan.frame_count))
    assert sliding(sorted(numbers + [10] * 40)) == pytest.approx(sliding(numbers), abs=0.05)
    assert sliding([10] * 40) is None


def test_size_and_gain_change_little(clip):
    dim = [0.5 * resize(frame, 648, 720) for frame in clip.scan.frames()]
    before, after = (
        measure_signs(s).row() for s in (clip.scan, Scan.from_array(dim, frame_rate=15))
    )
    assert tuple(before) == SIGN_COLUMNS
    for name in ("a_lines", "b_lines", "sliding", "b_line_count", "pleural_depth", "grade"):
        assert after[name] == pytest.approx(before[name], abs=0.05)


def test_a_long_clip_is_decoded_in_one_short_window(clip):
    asked = []

    def decode(numbers):
        asked.extend(numbers)
        return clip.scan.frames(number % 20 for number in numbers)

    signs = measure_signs(replace(clip.scan, frame_count=1500, frame_rate=25, decode=decode))
    assert len(asked) < 40
    assert max(asked) - min(asked) < 100
    assert signs.frame in asked


def test_a_blank_middle_gives_way_to_the_start(clip):
    def decode(numbers):
        return np.stack([clip.scan.frames([n % 20])[0] * (n < 60) for n in numbers])

    assert measure_signs(replace(clip.scan, frame_count=600, decode=decode)).frame < 60


@pytest.mark.parametrize("shape", [(1, 64, 64), (9, 64, 64), (1, 1, 1), (1, 40, 900)])
def test_blank_and_tiny_pictures_are_refused(shape):
    with pytest.raises(Refusal, match=r"blank|too small"):
        measure_signs(Scan.from_array(np.full(shape, 0.4)))


@pytest.mark.parametrize("seed", range(30))
def test_any_picture_is_measured_or_refused(seed):
    random = np.random.default_rng(seed)
    shape = (random.choice([1, 2, 14]), *random.integers(32, 160, 2))
    rows, columns = np.indices(shape[1:])
    slope, offset, width = random.normal(size=3) * (1, 40, 40)
    stripe = np.abs(columns - slope * rows - offset) < abs(width)
    lit = [1, stripe, random.random(shape) < 0.002, rows > shape[1] - 4, rows < columns][seed % 5]
    scan = Scan.from_array(random.random(shape) * lit, frame_rate=random.choice([0.1, 15, 500]))
    try:
        signs = measure_signs(scan)
    except Refusal:
        return
    features = signs.features()
    assert np.isfinite(
        features if signs.sliding else features[: list(SIGN_FEATURES).index("sliding")]
    ).all()
    assert all(0 <= sign.score <= 1 for sign in (signs.a_lines, signs.b_lines, signs.consolidation))
    assert signs.assessable or signs.row()["grade"] is None


def test_a_real_clip_with_a_cropped_fan(shared_data):
    signs = measure_signs(pleura.read(shared_data / "lus-blues/videos/patient_2_L2.mp4"))
    assert signs.fan.probe == "convex"
    assert signs.fan.angles == pytest.approx((-0.6, 0.6), abs=0.08)
    assert np.isfinite(signs.features()).all()
