from collections import Counter

import numpy as np
import pandas as pd
import pytest
from chest_films import synthetic_film
from PIL import Image

pytest.importorskip("timm")

import timm
import torch

from pleura.imaging import thorax
from pleura.imaging.chest_encoder import FINDINGS, GRID, ChestEncoder, part_of
from pleura.networks import chest_networks as nets
from pleura.networks import chest_training as training
from pleura.networks import chest_views as views


@pytest.fixture
def data(tmp_path):
    """Four synthetic films under each set's name, of which the last is not for training."""
    names = [f"{number}.png" for number in range(40)]
    names = [
        *[name for name in names if part_of(name) == "training"][:3],
        next(name for name in names if part_of(name) == "test"),
    ]
    sick = {"label": ["normal", "abnormal"] * 2, "age": 40} | dict.fromkeys(
        FINDINGS[2:], [0, 1] * 2
    )
    columns = {
        "nih": sick,
        "tbx11k": {},
        "pneumonia": {"source": "kermany"},
        "masks": {"mask": "mask.png", "attribution_only": ["yes", "yes", "no", "yes"]},
    }
    for name, extra in columns.items():
        (folder := tmp_path / f"cxr-{name}").mkdir()
        for seed, file in enumerate(names):
            film, mask = synthetic_film(seed)
            Image.fromarray(film).save(folder / file)
        Image.fromarray(mask).save(folder / "mask.png")
        pd.DataFrame({"path": names, "label": "x"} | extra).to_csv(folder / "manifest.csv")
        finding = "Mass" if name == "nih" else "ActiveTuberculosis"
        (folder / "boxes.csv").write_text(f"path,finding,x,y,w,h\n{names[1]},{finding},.2,.2,.2,.2")
    return tmp_path


def test_the_split_never_changes():
    parts = Counter(part_of(f"nih-{number}") for number in range(1000))
    assert parts == {"validation": 108, "training": 753, "test": 139}


def test_only_training_patients_with_open_licences_are_read(data):
    table = training.training_table(data)
    assert table["set"].value_counts().sort_index().tolist() == [2, 3, 3, 3]
    assert table.loc[table["set"] == "cxr-pneumonia", list(FINDINGS)].isna().all(axis=None)


def test_training_and_use_level_a_frame_alike():
    frame = synthetic_film(0, shape=(thorax.FRAME_SIDE,) * 2)[0] / np.float32(255)
    trained_on = views.levelled(torch.from_numpy(frame)[None, None])[0, 0]
    used = thorax.standard_frame([frame], np.eye(3))
    np.testing.assert_allclose(trained_on[4:-4, 4:-4], used[4:-4, 4:-4], atol=1e-3)


def test_a_peak_outside_the_box_costs_more():
    boxes = torch.zeros(1, 1, GRID, GRID)
    boxes[..., 3, 3] = 1
    present, clear = torch.tensor([[True]]), torch.zeros_like(boxes, dtype=torch.bool)
    inside, outside = (
        nets.findings_loss(10 * maps, present, clear, boxes, torch.ones(1))
        for maps in (boxes, boxes.flip(3))
    )
    assert inside < 0.1 < 5 < outside


def test_every_stage_runs_and_leaves_graphs_that_open(data, monkeypatch):
    def tiny(design):
        if design.backbone == "vit":
            return timm.models.VisionTransformer(64, 16, 1, 0, embed_dim=8, depth=1, num_heads=1)
        return timm.create_model("test_efficientnet", in_chans=1, num_classes=0)

    monkeypatch.setattr(nets, "backbone", tiny)
    vit = nets.Design("vit", 64, 1, 2, 1e-3)
    for name, design in {
        "GENERALIST": vit,
        "TEACHERS": [vit],
        "LOCATOR": nets.Design("cnn", thorax.LOCATOR_SIDE, 1, 2, 1e-3),
        "STUDENT": nets.Design("cnn", thorax.FRAME_SIDE, 1, 2, 1e-3),
    }.items():
        monkeypatch.setattr(training, name, design)
    training.main([str(data), str(data / "out")])

    locator = thorax.ThoraxLocator((data / "out/thorax.onnx").read_bytes())
    frame = locator.locate(synthetic_film(0)[0] / np.float32(255)).frame
    seen = ChestEncoder((data / "out/chest_encoder.onnx").read_bytes()).encode(frame)
    assert np.isfinite(seen.embedding).all()
