import av
import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

import pleura
from pleura.imaging.descriptor import image_descriptor
from pleura.scans import stills
from pleura.scans.simulator import simulate_clip
from pleura.uncertainty.modality_rules import REASONS, misfit

TINTS = {
    "grey": lambda grey: grey * np.ones(3),
    "blue": lambda grey: grey * [0.6, 0.8, 1],
    "purple": lambda grey: grey * [1, 0.6, 1],
    "sepia": lambda grey: grey ** [0.7, 1, 1.7],
    "green": lambda grey: grey * [0.8, 1, 0.8],
}


def tinted(name):
    grey = simulate_clip("rds", frames=1).scan.frames()[0, ..., None]
    return (TINTS[name](grey) * 255).astype(np.uint8)


def save(path, picture):
    if path.suffix != ".mp4":
        Image.fromarray(picture).save(path, quality=60)
        return path
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", 25)
        stream.height, stream.width = picture.shape[:2]
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".mp4"])
def test_a_colour_photograph_is_noticed(tmp_path, suffix):
    scan = pleura.read(save(tmp_path / f"cup{suffix}", data.coffee()))
    assert misfit(image_descriptor(scan), None) == REASONS["colour"]


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".mp4"])
@pytest.mark.parametrize("tint", TINTS)
def test_tints_doppler_and_arrows_pass(tmp_path, tint, suffix):
    picture = tinted(tint)
    flow = cv2.resize(np.random.default_rng(0).random((6, 6)), (150, 140))[..., None]
    picture[60:200, 85:235] = np.where(flow > 0.5, flow * [255, 90, 0], (1 - flow) * [0, 90, 255])
    cv2.arrowedLine(picture, (10, 10), (80, 80), (255, 255, 0), 4)
    scan = pleura.read(save(tmp_path / f"doppler{suffix}", picture))
    assert 0.1 < scan.colour() < 0.5
    assert misfit(image_descriptor(scan), None) == ""


@pytest.mark.parametrize("tint", TINTS)
def test_a_tint_alone_is_no_colour(tmp_path, tint):
    assert pleura.read(save(tmp_path / "tinted.png", tinted(tint))).colour() < 0.05


def test_transparent_colour_does_not_count(tmp_path):
    hidden = np.dstack([data.coffee(), np.zeros(data.coffee().shape[:2], np.uint8)])
    assert pleura.read(save(tmp_path / "hidden.png", hidden)).colour() == 0


def test_colour_costs_no_decoding_of_its_own(tmp_path, monkeypatch):
    loads, load = [], stills._load_pages
    monkeypatch.setattr(stills, "_load_pages", lambda *given: loads.append(given) or load(*given))
    scan = pleura.read(save(tmp_path / "cup.png", data.coffee()))
    assert not loads
    scan.frames()
    assert scan.colour() > 0.5
    assert len(loads) == 1
