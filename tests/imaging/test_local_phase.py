from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pleura.imaging.local_phase import (
    PHASE_IMAGES,
    enhance,
    find_fan,
    local_phase_energy,
    monogenic_signal,
    phase_images,
    quadrature_filter,
    transmission_map,
)
from pleura.imaging.resizing import resize
from pleura.scans.simulator import simulate_clip

ROWS, COLUMNS = np.indices((128, 128), np.float32)


def ridge(distance):
    return np.exp(-((distance / 2) ** 2))


@pytest.fixture(scope="module")
def frame():
    return simulate_clip("ttn", frames=1, b_lines=2, probe="convex").scan.frames()[0]


@pytest.mark.parametrize("wavelength", [3, 10.24, 100])
def test_the_filter_peaks_at_one_at_the_stated_wavelength(wavelength):
    frequencies = np.linspace(0, 0.5, 50_001)
    gains = quadrature_filter(frequencies, wavelength)
    assert 1 / frequencies[gains.argmax()] == pytest.approx(wavelength, rel=0.002)
    assert (gains[0], gains.max()) == (0, pytest.approx(1))


@pytest.mark.parametrize("degrees", [0, 30, 90, 135])
def test_a_cosine_gives_a_sine_in_its_direction(degrees):
    across, down = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    phase = 2 * np.pi * (across * COLUMNS + down * ROWS) / 8
    expected = np.stack([np.cos(phase), -across * np.sin(phase), -down * np.sin(phase)])
    signal = monogenic_signal(3 + np.cos(phase), [8, 16])
    middle = np.s_[:, 40:-40, 40:-40]
    for scale, gain in zip(signal, [1, quadrature_filter(1 / 8, 16)], strict=True):
        np.testing.assert_allclose(scale[middle], gain * expected[middle], atol=0.01)


def test_energy_finds_a_ridge_and_not_an_edge():
    energy = local_phase_energy(monogenic_signal(ridge(ROWS - 30) + (ROWS > 90), [8, 16]))
    assert (energy.argmax(axis=0) == 30).all()
    assert not energy[90:92].any()


def test_dark_lines_count_only_if_asked_for():
    signal = monogenic_signal(1 - ridge(COLUMNS - 50), [8, 16])
    assert (local_phase_energy(signal).argmax(axis=1) == 50).all()
    assert not local_phase_energy(signal, dark_lines=False)[:, 50].any()


def test_a_bright_top_does_not_wrap_round_to_the_bottom():
    signal = np.abs(monogenic_signal(ridge(ROWS - 2), [10, 26]))
    assert signal[:, :, -4:].max() < 0.05 * signal.max()


def test_enhancement_undoes_the_scattering_model():
    transmission = transmission_map((3, 2), np.log(4))
    np.testing.assert_allclose(transmission, [[1, 1], [0.5, 0.5], [0.25, 0.25]], rtol=1e-6)
    energy = np.float32([[2, 0], [1.2, 0], [2, 1]])
    kept = transmission**0.85
    restored = kept * enhance(energy, transmission, 0.6) + (1 - kept) * 1.2
    np.testing.assert_allclose(restored, energy, atol=1e-6)
    assert np.isfinite(enhance(energy, np.zeros_like(energy), 0.9)).all()


def test_lines_stand_out_from_speckle_but_the_fan_edge_does_not():
    radius, angle = np.hypot(ROWS + 30, COLUMNS - 64), np.arctan2(COLUMNS - 64, ROWS + 30)
    fan = (np.abs(angle) < 0.45) & (radius > 35) & (radius < 150)
    speckle = np.random.default_rng(0).normal(0.5, 0.03, fan.shape)
    lines = np.maximum(ridge(ROWS - 35), ridge(COLUMNS - 64) * (ROWS > 35))
    for enhanced in phase_images(fan * (speckle + 0.25 * lines), wanted=PHASE_IMAGES[1:3]):
        assert enhanced[35, 45:84].min() > 0.5
        assert enhanced[40:110, 64].min() > 0.5
        assert enhanced[(lines < 0.001) & (np.abs(np.abs(angle) - 0.45) < 0.05)].mean() < 0.02


def test_black_within_the_tissue_belongs_to_the_fan():
    picture = np.zeros((40, 40), np.float32)
    picture[5:35, 5:35] = 0.5
    picture[15:25, 15:25] = 0
    fan = find_fan(picture)
    assert fan[6:34, 6:34].all()
    assert fan.sum() == 28 * 28


@pytest.mark.parametrize("probe", ["linear", "convex"])
@pytest.mark.parametrize("seed", range(3))
def test_the_simulators_pleural_line_is_the_brightest_above_the_a_lines(probe, seed):
    clip = simulate_clip("normal", seed=seed, probe=probe, frames=1, b_lines=0)
    row, column = map(round, clip.truth.geometry.to_pixel(clip.truth.pleural_depth_mm, 0))
    for enhanced in phase_images(clip.scan.frames()[0], wanted=PHASE_IMAGES[1:3]):
        beam = enhanced[: row * 4 // 3, column - 5 : column + 6].mean(axis=1)
        assert abs(beam.argmax() - row) <= 3
        assert beam.max() > 0.7


@pytest.mark.parametrize("side", [96, 128])
def test_small_and_large_frames_look_alike(frame, side):
    small, large = (phase_images(resize(frame, length, length)) for length in (side, 512))
    for one, other in zip(small, large, strict=True):
        assert np.corrcoef(one.ravel(), resize(other, side, side).ravel())[0, 1] > 0.8


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 50), st.integers(1, 50))
@example(1, 1)
@example(2, 700)
def test_any_size_gives_pictures_in_range(rows, columns):
    image = np.random.default_rng(rows).random((rows, columns), np.float32)
    pictures = phase_images(image)
    assert (pictures.shape, pictures.dtype) == ((5, rows, columns), np.float32)
    assert 0 <= pictures.min() <= pictures.max() <= 1
    np.testing.assert_array_equal(pictures[0], image)


@pytest.mark.parametrize("level", [0, 0.3, 1])
def test_a_flat_frame_gives_zeros(level):
    assert not phase_images(np.full((33, 50), level))[1:].any()


def test_subsets_in_any_order_and_thread_equal_the_whole(frame):
    whole = dict(zip(PHASE_IMAGES, phase_images(frame), strict=True))
    subsets = [*([name] for name in PHASE_IMAGES), PHASE_IMAGES[::-1]]
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda wanted: phase_images(frame, wanted=wanted), subsets)
    for wanted, pictures in zip(subsets, results, strict=True):
        np.testing.assert_array_equal(pictures, [whole[name] for name in wanted])


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("wanted", []),
        ("wanted", ["enhanced3"]),
        ("wanted", "plain"),
        ("wavelengths", []),
        ("wavelengths", [8, 16]),
        ("radii", [0]),
        ("attenuation", -1),
        ("attenuation", np.nan),
    ],
)
def test_bad_settings_are_refused_by_name(setting, value):
    with pytest.raises(ValueError, match=f"{setting} must"):
        phase_images(np.zeros((8, 8)), **{setting: value})
