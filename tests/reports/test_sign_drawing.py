from dataclasses import replace

import numpy as np
import pytest

from benchmarks.sign_accuracy import disagreements
from pleura.features.signs import measure_signs
from pleura.reports.sign_drawing import draw_signs, m_mode_strip
from pleura.scans.simulator import simulate_clip


def test_b_lines_are_drawn_where_they_are():
    clip = simulate_clip("normal", seed=4, probe="convex", b_lines=2, frames=1)
    signs, frame = measure_signs(clip.scan), clip.scan.frames()[0]
    picture = draw_signs(frame, signs)
    assert (picture.shape, picture.dtype) == ((576, 640, 3), np.uint8)
    without = draw_signs(frame, replace(signs, b_lines=replace(signs.b_lines, rays=())))
    marks = np.argwhere((picture != without).any(axis=2))
    for beam in clip.truth.b_line_beams_mm:
        place = 2 * np.array(clip.truth.geometry.to_pixel(22, beam))
        assert np.linalg.norm(marks - place, axis=1).min() < 8
    assert m_mode_strip(signs) is None


def test_the_strip_is_grainy_under_a_sliding_pleura():
    def grain(sliding):
        scan = simulate_clip("normal", seed=3, b_lines=0, sliding=sliding).scan
        return m_mode_strip(measure_signs(scan))[110:160].std(axis=1).mean()

    assert grain(True) > 2 * grain(False)


def test_no_stroke_covers_a_label():
    scan = simulate_clip("normal", seed=4, probe="convex", b_lines=0, frames=1).scan
    signs, black = measure_signs(scan), np.zeros(scan.shape, np.float32)
    signs = replace(signs, a_lines=replace(signs.a_lines, rows=(120,), ray=80))

    def letter(rays):
        """The pixels of the A-line's colour, left of where its stroke begins."""
        picture = draw_signs(black, replace(signs, b_lines=replace(signs.b_lines, rays=rays)))
        _, start = signs.fan.scaled_to(picture.shape[:2]).to_pixels(120.5 / 192, 66.5 / 160)
        left = picture[:, : int(start) - 3].astype(int)
        return np.count_nonzero(left[..., 2] > left[..., 0] + 40)

    assert letter(tuple(range(55, 66))) == letter(()) > 0


@pytest.mark.parametrize("seed", range(8))
def test_what_is_said_is_drawn(seed):
    findings = [
        {"b_lines": 0, "a_lines": 3},
        {"b_lines": 8, "coalescence": 0.8},
        {"b_lines": 6, "coalescence": 0.7, "double_lung_point": True},
        {"b_lines": 4, "consolidation_mm": 12},
    ][seed % 4]
    signs = measure_signs(simulate_clip("normal", seed=seed, frames=4, **findings).scan)
    assert signs.assessable
    assert disagreements(signs) == []
