from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pleura.features.structure import (
    SIDE,
    Grid,
    banded_structure,
    banded_structure_names,
    structure,
    structure_names,
)


def named(picture, grid):
    return dict(zip(structure_names(grid), structure(picture, grid), strict=True))


@given(st.integers(0, 99), st.integers(1, 8), st.integers(1, 8), st.sampled_from([0, 1]))
def test_every_name_has_a_finite_value(seed, rows, columns, contrast):
    picture = contrast * np.random.default_rng(seed).random((SIDE, SIDE), np.float32)
    assert np.isfinite(list(named(picture, Grid(rows, columns)).values())).all()


def test_stripes_show_in_their_own_cell_and_direction():
    picture = np.full((SIDE, SIDE), 0.5, np.float32)
    picture[:40, 88:] += 0.3 * np.sin(np.arange(40))
    found = named(picture, Grid(2, 2))
    grain = {name: value for name, value in found.items() if name.startswith("fine_grain")}
    assert max(grain, key=grain.get) == "fine_grain.0deg.r1c2"


def test_edges_know_which_side_is_brighter():
    ramp = np.tile(np.linspace(0, 1, SIDE, dtype=np.float32), (SIDE, 1))
    for picture, angle in ((ramp, 0), (ramp.T, 90), (1 - ramp, 180)):
        found = named(picture.copy(), Grid(1, 1))
        edges = {name: value for name, value in found.items() if name.startswith("fine_edges")}
        assert max(edges, key=edges.get) == f"fine_edges.{angle}deg.r1c1"
        assert found["shade.mean.r1c1"] == pytest.approx(0.5, abs=1e-4)


@given(st.integers(0, 99), st.integers(1, 4))
def test_banded_texture_hardly_changes_in_a_mirror(seed, bands):
    noise = np.random.default_rng(seed).random((SIDE, SIDE), np.float32)
    slanting = cv2.filter2D(noise, -1, np.eye(7, dtype=np.float32) / 7)
    pictures = slanting, slanting[:, ::-1].copy()
    plain, banded = (
        abs(np.subtract(*map(measure, pictures))).mean()
        for measure in (
            partial(structure, grid=Grid(bands, 1)),
            partial(banded_structure, bands=bands),
        )
    )
    assert banded < plain / 4
    assert len(set(banded_structure_names(bands))) == len(banded_structure(slanting, bands))
