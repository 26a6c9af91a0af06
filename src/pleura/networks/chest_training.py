"""Training the thorax locator and the chest encoder that ship. `make chest-encoder` runs it.

1. `lungs`: the built-in U-Net outlines the lungs of every film.
2. `locator`: a small network learns those outlines, and the standard frame, among clutter.
3. `teachers`: three large networks learn the findings and their boxes. This needs a GPU.
4. `student`: the encoder learns the teachers' maps and features, from degraded pictures.
"""

import argparse
import logging
import math
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image
from timm.optim import param_groups_layer_decay  # type: ignore[attr-defined]
from torch import Tensor, nn
from torch.nn import functional as F

from pleura.imaging import chest_encoder, thorax
from pleura.imaging.chest_encoder import CHILD, FEATURES, FINDINGS, FRONTAL, GRID, LOG_AGE
from pleura.imaging.lung_masks import LUNGS, largest_piece
from pleura.imaging.segmenter import built_in_segmenter
from pleura.networks import chest_networks as nets
from pleura.networks import chest_views as views
from pleura.networks.chest_networks import Design
from pleura.networks.chest_views import FILM_SIDE, TUBERCULOSIS

log = logging.getLogger(__name__)

STAGES = ("lungs", "locator", "teachers", "student")
DINO_SMALL, DINO_BASE = (f"vit_{size}_patch14_dinov2.lvd142m" for size in ("small", "base"))
FIRST_LAYERS = ("conv_stem", "bn1", "blocks.0", "blocks.1")
LOCATOR = Design(
    "mobilenetv3_large_100.ra_in1k", thorax.LOCATOR_SIDE, 1760, 16, 2e-3, frozen=FIRST_LAYERS
)
TEACHERS = (
    Design(DINO_BASE, 252, 905, 48, 6e-5, 0.85, 0.2),
    Design("convnext_tiny.fb_in22k", 320, 960, 48, 2e-4, 0.9, 0.2),
    Design(DINO_SMALL, 308, 1300, 48, 8e-5, 0.85, 0.1),
)
GENERALIST = Design(DINO_SMALL, 224)
STUDENT = Design("efficientnet_b0.ra_in1k", thorax.FRAME_SIDE, 1385, 80, 1.5e-3, drop_path=0.05)
HEAD_RATE, WARM_UP = 1e-3, 100
MASK_SIDE, BOX_SIDE = 160, 48
# In the upper zones, a film cannot tell these from tuberculosis.
LIKE_TUBERCULOSIS = ["infiltration", "pneumonia", "consolidation", "mass", "nodule", "fibrosis"]
CREDIT_FILE = chest_encoder.BUILT_IN_FILE.with_suffix(".credit.txt")


def read_table(data: Path, name: str) -> pd.DataFrame:
    """A set's manifest, with each film's `file` and `part`. With no ids, a film is a patient."""
    table = pd.read_csv(data / name / "manifest.csv")
    return table.assign(
        set=name,
        file=[str(data / name / path) for path in table["path"]],
        part=table["subject" if "subject" in table else "path"].map(chest_encoder.part_of),
    )


def read_boxes(data: Path, name: str) -> pd.DataFrame:
    """A set's boxes, with their findings under the encoder's names."""
    boxes = pd.read_csv(data / name / "boxes.csv")
    names = boxes["finding"].str.lower().replace("infiltrate", "infiltration")
    return boxes.assign(
        file=[str(data / name / path) for path in boxes["path"]],
        finding=names.mask(names.str.endswith("tuberculosis"), "tuberculosis"),
    )


def training_table(data: Path) -> pd.DataFrame:
    """The training patients' films whose weights may ship. A finding that is unknown is NaN."""
    nih, tbx, children, masked = (
        read_table(data, f"cxr-{name}") for name in ("nih", "tbx11k", "pneumonia", "masks")
    )
    masked = masked[masked["attribution_only"] == "yes"]
    table = pd.concat(
        [
            nih.assign(abnormal=(nih["label"] == "abnormal").astype(float)),
            tbx.assign(abnormal=1.0, tuberculosis=1.0),
            children,
            masked,
        ]
    ).drop(columns="label")
    table["age"] = table["age"].mask(table["source"] == "kermany", 3)  # They are 1 to 5 years old.
    return table[table["part"] == "training"].reset_index(drop=True)


def lung_frames(lungs: Tensor) -> Tensor:
    """The centre and half size of the standard frame of each pair of lung masks."""
    low, high = np.reshape(thorax.LUNG_BOX, (2, 2))
    frames = []
    for pair in (lungs > 127).cpu().numpy():
        both = largest_piece(pair[0]) | largest_piece(pair[1])
        box = cv2.boundingRect((both if both.any() else ~both).view(np.uint8))
        corner, size = np.reshape(box, (2, 2)) * 2 / MASK_SIDE
        half = size / (high - low)
        frames.append([*(corner - 1 - low * half), *half])
    return torch.tensor(frames, dtype=torch.float32, device=lungs.device)


class Training:
    """The stages. Each leaves its result in `folder`, and may run in a process of its own."""

    def __init__(self, data: Path, folder: Path, seconds: float = math.inf) -> None:
        self.data, self.folder, self.seconds = data, folder, seconds
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.table = training_table(data)
        folder.mkdir(parents=True, exist_ok=True)

    def lungs(self) -> None:
        """Outline every film that has no published mask."""
        masks, trusted = [], []
        for file, published in self.table[["file", "mask"]].to_numpy():
            if isinstance(published, str):
                mask, doubt = _read(self.data / "cxr-masks" / published), ""
            else:
                film = _film(file)
                mask, doubt = built_in_segmenter().segment(film, (MASK_SIDE, MASK_SIDE))
            sides = [np.uint8(255) * (mask == value) for value in LUNGS.values()]
            masks.append(torch.stack([_square(side, MASK_SIDE) for side in sides]))
            trusted.append(not doubt)
        lungs, usable = torch.stack(masks), torch.tensor(trusted)
        frames = lung_frames(lungs)
        frames[~usable] = frames[usable].median(0).values
        torch.save((lungs, frames, usable), self.folder / "lungs.pt")

    def locator(self) -> None:
        """Train and export the thorax locator."""
        network = nets.Locator(nets.backbone(LOCATOR))

        def loss(rows: Tensor) -> Tensor:
            pictures, targets = views.scenes(self._films, rows)
            return nets.locator_loss(network(views.standardised(pictures)), targets)

        usable = torch.load(self.folder / "lungs.pt")[2].numpy()
        self._fit("locator", network, LOCATOR, usable * (1 + self.table["mask"].notna()), loss)
        self._export(network, LOCATOR, thorax.BUILT_IN_FILE.name)

    def teachers(self) -> None:
        """Train each teacher on the labels and boxes."""
        for index in range(len(TEACHERS)):
            self._teacher(index)

    def _teacher(self, index: int) -> None:
        design, table = TEACHERS[index], self.table
        network = nets.Encoder(nets.backbone(design), design.side)
        labels = self._labels
        boost = ((labels == 0).sum(0) / (labels == 1).sum(0).clamp(min=1)).pow(0.4).clamp(1, 5)
        ages = self._tensor(table["age"])
        suspect = self._tensor(table[[*LIKE_TUBERCULOSIS, "pleural_thickening"]]).sum(1) > 0
        lower = torch.arange(GRID, device=self.device)[:, None] >= GRID // 2

        def loss(rows: Tensor) -> Tensor:
            pictures, known, boxes = self._frames(rows, 1)
            tbx = labels[rows, TUBERCULOSIS] == 1
            lesion = boxes[:, TUBERCULOSIS]
            present, clear = labels[rows] == 1, (labels[rows] == 0)[..., None, None]
            clear = clear.repeat(1, 1, GRID, GRID)
            # Tuberculosis is present only as a box, so a film's site alone earns nothing.
            present[:, TUBERCULOSIS] = lesion.amax((1, 2)) > 1.5 * views.IN_BOX
            present[:, 0] &= ~tbx | present[:, TUBERCULOSIS]
            labelled = labels[rows, 0, None, None].isfinite()
            unsure = suspect[rows, None, None] & ~lower
            clear[:, TUBERCULOSIS] = labelled & ~unsure & (lesion < views.OFF_BOX)
            clear[:, 0] |= tbx[:, None, None] & clear[:, TUBERCULOSIS]
            maps = self._run(network, views.restyled(pictures, known, 0.6))
            findings = nets.findings_loss(maps[:, :FRONTAL], present, clear, boxes, boost)
            return findings + _age_loss(maps.mean((2, 3)), ages[rows])

        shares = table["abnormal"].map({0: 0.8, 1: 1.2}).fillna(0.2) * (1 + 2 * (table["age"] < 16))
        self._fit("teacher", network, design, shares, loss)
        torch.save(network.state_dict(), self.folder / f"teacher-{index}.pt")

    def student(self) -> None:
        """Distil the teachers into the encoder, and export it."""
        teachers = [self._trained_teacher(index) for index in range(len(TEACHERS))]
        generalist = nets.Encoder(nets.backbone(GENERALIST), GENERALIST.side)
        generalist.to(self.device, torch.bfloat16).eval()
        network = nets.Encoder(nets.backbone(STUDENT), STUDENT.side)
        widths = [teachers[0].width, generalist.width]
        network.projector = projector = nn.Conv2d(network.width, sum(widths), 1)
        quick: Any = torch.compile(network) if self.device.type == "cuda" else network

        def loss(rows: Tensor) -> Tensor:
            pictures, known, _ = self._frames(rows, 1.2)
            pictures, blended = views.mixed(pictures, 0.55)
            with torch.no_grad():
                clean = views.levelled(pictures, known).bfloat16()
                taught = [teacher(clean) for teacher in teachers]
                wanted = torch.stack([maps[:, :FEATURES] for maps in taught]).mean(0)
                models = [maps[:, FEATURES:] for maps in (taught[0], generalist(clean))]
            # The teachers see a clean film once. The student must match them on two degraded ones.
            others = views.not_chests(self._films, rows[: len(rows) // 8 + 1], STUDENT.side)
            seen = [views.restyled(pictures, known, strength) for strength in (0.4, 1)]
            seen.append(views.restyled(others, known[: len(others)], 0.7))
            *both, refused = self._run(quick, torch.cat(seen)).split(list(map(len, seen)))
            total = 0.5 * F.softplus(refused[:, FRONTAL].mean((1, 2))).mean()
            for maps in both:
                means, wanted_means = maps[:, :FEATURES].mean((2, 3)), wanted.mean((2, 3))
                projected = projector(maps[:, FEATURES:]).split(widths, 1)
                total = total + (
                    nets.distillation_loss(maps[:, :FRONTAL], wanted[:, :FRONTAL])
                    + sum(map(nets.feature_loss, projected, models))
                    + (F.softplus(-means[:, FRONTAL]) * ~blended).mean()
                    + 0.3 * F.smooth_l1_loss(means[:, CHILD], wanted_means[:, CHILD])
                    + F.smooth_l1_loss(means[:, LOG_AGE], wanted_means[:, LOG_AGE], beta=0.2)
                )
            return total

        shares = self.table["abnormal"].map({0: 0.7, 1: 1.2}).fillna(0.7)
        self._fit("student", network, STUDENT, shares, loss)
        self._export(network, STUDENT, chest_encoder.BUILT_IN_FILE.name)

    def _fit(
        self,
        stage: str,
        network: Any,
        design: Design,
        shares: "pd.Series[Any]",
        loss: Callable[[Tensor], Tensor],
    ) -> None:
        """AdamW with a cosine schedule, on films drawn in proportion to their `shares`."""
        steps, batch = design.steps, design.batch
        network.to(self.device, memory_format=torch.channels_last).train()
        groups = param_groups_layer_decay(network.body, 0.05, layer_decay=design.layer_decay)
        groups = [group | {"peak": design.rate * group["lr_scale"]} for group in groups]
        new = [part for name, part in network.named_parameters() if not name.startswith("body.")]
        groups.append({"params": new, "peak": max(design.rate, HEAD_RATE), "weight_decay": 0.02})
        optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
        draws = torch.multinomial(self._tensor(shares), steps * batch, replacement=True)
        started, total = time.monotonic(), torch.zeros((), device=self.device)
        for step, rows in enumerate(draws.view(steps, batch), 1):
            late = (time.monotonic() - started) / self.seconds
            progress = max((step - 0.5) / steps, late)
            if progress >= 1:
                break
            for group in optimiser.param_groups:
                rate = min(step / WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2
                group["lr"] = group["peak"] * rate
            value = loss(rows)
            optimiser.zero_grad()
            value.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 2.0)
            optimiser.step()
            total = total.lerp(value.detach(), max(1 / step, 0.02))
            if step % 200 == 0:
                log.info("%s, step %d: loss %.3f", stage, step, total.item())
        log.info("%s ended at step %d: loss %.3f", stage, step, total.item())
        network.eval()

    def _frames(self, rows: Tensor, jitter: float) -> tuple[Tensor, Tensor, Tensor]:
        pictures, known, boxes = views.frames(self._films, rows, jitter)
        if (able := self._labels[rows, TUBERCULOSIS] == 1).any():
            hosts = self._healthy[torch.randint_like(rows[able], len(self._healthy))]
            healthy = views.frames(self._films, hosts, 0.5)[0]
            pictures[able], boxes[able] = views.grafted(pictures[able], boxes[able], healthy)
        return pictures, known, F.adaptive_avg_pool2d(boxes, GRID)

    def _run(self, network: nn.Module, pictures: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.device.type == "cuda"):
            return network(pictures)

    def _trained_teacher(self, index: int) -> nets.Encoder:
        design = TEACHERS[index]
        network = nets.Encoder(nets.backbone(design), design.side)
        network.load_state_dict(torch.load(self.folder / f"teacher-{index}.pt", "cpu"))
        return network.to(self.device, torch.bfloat16).eval()

    def _export(self, network: nn.Module, design: Design, name: str) -> None:
        torch.save(network.state_dict(), (self.folder / name).with_suffix(".pt"))
        credit = CREDIT_FILE.read_text(encoding="utf-8")
        (self.folder / name).write_bytes(nets.compact_graph(network, design.side, credit))

    def _tensor(self, values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.tensor(np.array(values, float), dtype=dtype, device=self.device)

    @cached_property
    def _labels(self) -> Tensor:
        return self._tensor(self.table[list(FINDINGS)])

    @cached_property
    def _healthy(self) -> Tensor:
        return (self._labels[:, 0] == 0).nonzero()[:, 0]

    @cached_property
    def _films(self) -> views.Films:
        lungs, frames, _ = torch.load(self.folder / "lungs.pt", self.device)
        return views.Films(self._pixels, lungs, frames, self._boxes(frames.cpu().numpy()))

    @cached_property
    def _pixels(self) -> Tensor:
        films = [_square(_read(file), FILM_SIDE) for file in self.table["file"]]
        return torch.stack(films)[:, None].to(self.device)

    def _boxes(self, frames: NDArray[np.float32]) -> Tensor:
        """A bell for each box, under its finding and under `abnormal`."""
        bells = np.zeros((len(self.table), len(FINDINGS), BOX_SIDE, BOX_SIDE), np.uint8)
        boxes = pd.concat(read_boxes(self.data, name) for name in ("cxr-nih", "cxr-tbx11k"))
        boxes = boxes.merge(self.table["file"].reset_index(), on="file")
        centres = (np.arange(BOX_SIDE) + 0.5) / BOX_SIDE
        for row, finding, x, y, w, h in boxes[["index", "finding", *"xywh"]].to_numpy():
            across = (centres - x - w / 2) / max(w / 2, 0.03)
            down = (centres - y - h / 2) / max(h / 2, 0.03)
            bell = (255 * np.exp(-(across**2) - down[:, None] ** 2)).astype(np.uint8)
            channels = [0, FINDINGS.index(finding)]
            if (
                finding in LIKE_TUBERCULOSIS
                and (2 * y + h - 1 - frames[row, 1]) < -0.3 * frames[row, 3]
            ):
                channels.append(TUBERCULOSIS)
            bells[row, channels] = np.maximum(bells[row, channels], bell)
        return torch.from_numpy(bells).to(self.device)


def _age_loss(means: Tensor, ages: Tensor) -> Tensor:
    """A child is under 12, and an adult over 17. Those between count for the age alone."""
    known, clear = ages.isfinite(), (ages < 12) | (ages > 17)
    error = F.smooth_l1_loss(
        means[:, LOG_AGE], ages.nan_to_num(1).log(), reduction="none", beta=0.2
    )
    child = F.binary_cross_entropy_with_logits(
        means[:, CHILD], 0.005 + 0.99 * (ages < 12), reduction="none"
    )
    return (error * known + child * clear).mean()


def _read(file: str | Path) -> NDArray[np.uint8]:
    return np.asarray(Image.open(file).convert("L"))


def _film(file: str) -> NDArray[np.float32]:
    return np.divide(_read(file), 255, dtype=np.float32)


def _square(picture: NDArray[np.uint8], side: int) -> Tensor:
    return torch.from_numpy(cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA))


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the stages that are named, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cxr-nih and the other sets")
    parser.add_argument("folder", type=Path, help="where the results go")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--seconds", type=float, default=math.inf, help="hurry each stage to fit")
    options = parser.parse_args(arguments)
    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    training = Training(options.data, options.folder, options.seconds)
    for stage in options.stages:
        torch.manual_seed(STAGES.index(stage))
        getattr(training, stage)()


if __name__ == "__main__":
    main()
