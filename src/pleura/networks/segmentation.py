"""The lung segmenters, a small U-Net and a Mask R-CNN, and their training."""

from collections import OrderedDict
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torchvision import ops
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor

from pleura.imaging.lung_masks import LUNGS, LungMask
from pleura.learning.schedule import History, Schedule
from pleura.networks.augmentation import FilmBatches
from pleura.networks.backbones import IMAGENET, timm_backbone
from pleura.networks.export import export_graph, traced_graph
from pleura.networks.layers import convolution
from pleura.networks.loop import Network, fit, seeded
from pleura.runner import Runner

SIDE = 192
LUNGLESS_SHARE = 0.03
WIDTHS = (16, 32, 48, 80, 128)  # Of the U-Net. The rest are of the Mask R-CNN.
BACKBONE = "resnet18.a1_in1k"
WIDTH = 64
LEAST_SCORE = 0.5


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features)


class UNet(Network):
    """(n, 1, side, side) to each lung's logits at half that size. `side` is a multiple of 32.

    A lung's edge is smooth, so enlarged logits lose little, and the full-size level that would
    take most of the time is left out. Skips are added rather than joined, for the same reason.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(
                convolution(inputs, width, stride=2, kernel=5 if depth == 0 else 3),
                *(_Residual(width) for _ in range(1 if depth < 2 else 2)),
            )
            for depth, (inputs, width) in enumerate(pairwise((1, *WIDTHS)))
        )
        steps = list(pairwise(reversed(WIDTHS)))
        self.narrow = nn.ModuleList(convolution(wide, width, kernel=1) for wide, width in steps)
        self.up = nn.ModuleList(convolution(width, width) for _, width in steps)
        self.head = nn.Conv2d(WIDTHS[0], len(LUNGS), 1)

    def forward(self, pictures: Tensor) -> Tensor:
        """Logits shaped (n, 2, side / 2, side / 2)."""
        skips = [pictures]
        for level in self.down:
            skips.append(level(skips[-1]))
        features = skips.pop()
        for narrow, level in zip(self.narrow, self.up, strict=True):
            enlarged = functional.interpolate(narrow(features), scale_factor=2.0, mode="bilinear")
            features = level(enlarged + skips.pop())
        return self.head(features)

    def loss(self, *batch: Tensor) -> Tensor:
        """Cross-entropy plus one minus soft Dice."""
        pictures, masks = batch
        logits = self(pictures).float()
        truth = functional.avg_pool2d(masks.float(), 2)
        found = logits.sigmoid()
        overlap = (2 * (found * truth).sum((2, 3)) + 100) / ((found + truth).sum((2, 3)) + 100)
        return functional.binary_cross_entropy_with_logits(logits, truth) + 1 - overlap.mean()


class _Pyramid(nn.Module):
    """A feature pyramid's level at an eighth of the picture. Lungs need no other size."""

    out_channels = WIDTH

    def __init__(self, weights: str) -> None:
        super().__init__()
        self.body = timm_backbone(
            BACKBONE, weights, in_chans=1, features_only=True, out_indices=(2, 3, 4)
        )
        for name, parameter in self.body.named_parameters():
            # The first layers find edges, as they do in any picture.
            parameter.requires_grad = not name.startswith(("conv1", "bn1", "layer1"))
        self.pyramid = ops.FeaturePyramidNetwork([128, 256, 512], WIDTH)

    def forward(self, pictures: Tensor) -> Tensor:
        levels = OrderedDict((str(depth), level) for depth, level in enumerate(self.body(pictures)))
        return self.pyramid(levels)["0"]


class MaskRcnn(Network):
    """(1, 1, side, side) to each lung's logits at that size, from its best detection."""

    def __init__(self, side: int, weights: str = IMAGENET) -> None:
        super().__init__()
        classes = len(LUNGS) + 1
        self.detector = detection.MaskRCNN(
            _Pyramid(weights),
            min_size=side,
            max_size=side,
            image_mean=[0.0],
            image_std=[1.0],
            rpn_anchor_generator=AnchorGenerator([[side // 3, side // 2]], [[1.3, 2.2]]),
            rpn_pre_nms_top_n_train=300,
            rpn_post_nms_top_n_train=32,
            rpn_pre_nms_top_n_test=300,
            rpn_post_nms_top_n_test=24,
            rpn_batch_size_per_image=64,
            box_roi_pool=ops.MultiScaleRoIAlign(["0"], 7, 2),
            box_head=TwoMLPHead(WIDTH * 7 * 7, 256),
            box_predictor=FastRCNNPredictor(256, classes),
            box_batch_size_per_image=24,
            box_detections_per_img=6,
            mask_roi_pool=ops.MultiScaleRoIAlign(["0"], 14, 2),
            mask_head=MaskRCNNHeads(WIDTH, [WIDTH] * 4, 1),
            mask_predictor=MaskRCNNPredictor(WIDTH, WIDTH // 2, classes),
        )

    def forward(self, pictures: Tensor) -> Tensor:
        """Scores shaped (1, 2, side, side), which are positive inside a lung."""
        (found,) = self.detector([pictures[0]])
        # An empty mask with the least score wins where no detection beats it.
        masks = torch.cat([torch.zeros_like(pictures), found["masks"]])
        least = pictures.new_full((1,), LEAST_SCORE)
        scores = (found["scores"] * (found["labels"] == value) for value in LUNGS.values())
        best = [masks[torch.cat([least, score]).argmax()] for score in scores]
        return torch.cat(best)[None] - 0.5

    def loss(self, *batch: Tensor) -> Tensor:
        """The sum of the proposal, box and mask losses."""
        pictures, masks = batch
        targets = []
        for lungs in masks:
            # A box needs two rows and two columns.
            present = ((lungs.any(1).sum(1) > 1) & (lungs.any(2).sum(1) > 1)).nonzero()[:, 0]
            kept = lungs[present].to(torch.uint8)
            boxes = ops.masks_to_boxes(kept)
            targets.append({"boxes": boxes, "labels": present + 1, "masks": kept})
        return torch.stack(list(self.detector(list(pictures), targets).values())).sum()


def train_graph(
    architecture: str,
    films: NDArray[np.uint8],
    masks: LungMask,
    schedule: Schedule,
    *,
    seed: int,
    runner: Runner,
    checkpoint: Path | None,
) -> tuple[bytes, History]:
    """The ONNX graph of a "unet" or a "mask-rcnn" trained on all of `films`."""
    torch.set_num_threads(runner.workers)
    with seeded(seed):
        network: Network = UNet() if architecture == "unet" else MaskRcnn(SIDE)
    batches, rows = FilmBatches(films, masks, SIDE, LUNGLESS_SHARE), np.arange(len(films))
    history = fit(network, batches, rows, schedule, seed=seed, runner=runner, checkpoint=checkpoint)
    export = export_graph if architecture == "unet" else traced_graph
    return export(network, torch.from_numpy(batches(rows[:1], None)[0])), history
