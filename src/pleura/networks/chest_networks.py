"""The thorax locator and the chest encoder as PyTorch modules, their losses, and their export."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import timm
import torch
from onnx import helper, numpy_helper
from timm.models.vision_transformer import Block
from timm.utils.model import freeze
from torch import Tensor, nn
from torch.nn import functional as F

from pleura.imaging import thorax
from pleura.imaging.chest_encoder import FEATURES, FRONTAL, GRID, LOG_AGE
from pleura.networks.chest_views import IN_BOX, resized
from pleura.networks.export import export_graph, with_metadata
from pleura.networks.layers import convolution


@dataclass(frozen=True)
class Design:
    """A timm backbone, the side of its input, and how it is fine-tuned."""

    backbone: str
    side: int
    steps: int = 0
    batch: int = 0
    rate: float = 0.0
    layer_decay: float = 1.0
    drop_path: float = 0.0
    frozen: tuple[str, ...] = ()


def backbone(design: Design) -> Any:
    """Pretrained, for grey pictures."""
    size: dict[str, Any] = {"img_size": design.side} if design.backbone.startswith("vit") else {}
    body = timm.create_model(
        design.backbone, True, in_chans=1, num_classes=0, drop_path_rate=design.drop_path, **size
    )
    if design.frozen:
        freeze(body, design.frozen)
    return body


class Encoder(nn.Module):
    """Maps and features on a grid. A convolutional backbone gains attention across the chest."""

    def __init__(self, body: Any, side: int, width: int = 192) -> None:
        super().__init__()
        self.body, self.side, self.plain = body, side, hasattr(body, "pos_embed")
        self.width = body.num_features if self.plain else width
        if not self.plain:
            self.laterals = _laterals(body, 2, width)
            self.places = nn.Parameter(0.02 * torch.randn((side // 16) ** 2, width))
            blocks = [Block(width, 4, mlp_ratio=2, qkv_bias=True) for _ in range(2)]
            self.attention = nn.Sequential(*blocks, nn.LayerNorm(width))
        self.head = nn.Conv2d(self.width, FEATURES, 1)
        nn.init.normal_(self.head.weight, std=0.005)
        start = torch.full((FEATURES,), -2.0).index_fill(0, torch.tensor(LOG_AGE), 3.5)
        self.head.bias = nn.Parameter(start)

    def features(self, pictures: Tensor) -> Tensor:
        """A vector for each of the backbone's cells."""
        pictures = resized(pictures, self.side)
        if self.plain:
            return _stages(self.body, pictures, 1, norm=True)[0]
        stages = _stages(self.body, pictures, 2)
        fine, coarse = (lateral(maps) for lateral, maps in zip(self.laterals, stages, strict=True))
        merged = fine + F.interpolate(coarse, scale_factor=2, mode="bilinear")
        tokens = self.attention(merged.flatten(2).transpose(1, 2) + self.places)
        return tokens.transpose(1, 2).reshape(merged.shape)

    def forward(self, pictures: Tensor) -> Tensor:
        """The maps of `imaging.chest_encoder`, and then the features."""
        features = self.features(pictures)
        return resized(torch.cat([self.head(features).float(), features.float()], 1), GRID)


class Locator(nn.Module):
    """A feature pyramid that gives the maps of `imaging.thorax`, at half the input's side."""

    def __init__(self, body: Any, width: int = 32) -> None:
        super().__init__()
        self.body, self.laterals = body, _laterals(body, 4, width)
        self.context = Block(width, 2, qkv_bias=True)
        self.merges = nn.ModuleList(convolution(width, width) for _ in range(3))
        self.head = nn.Conv2d(width, thorax.INVERTED + 1, 1)

    def forward(self, pictures: Tensor) -> Tensor:
        """The maps, for standardised pictures."""
        stages = _stages(self.body, pictures, 4)
        *finer, merged = (side(maps) for side, maps in zip(self.laterals, stages, strict=True))
        tokens = self.context(merged.flatten(2).transpose(1, 2))
        merged = tokens.transpose(1, 2).reshape(merged.shape)
        for merge, maps in zip(self.merges, reversed(finer), strict=True):
            merged = merge(maps + F.interpolate(merged, scale_factor=2, mode="bilinear"))
        return F.interpolate(self.head(merged), scale_factor=2, mode="bilinear")


def _stages(body: Any, pictures: Tensor, count: int, **options: bool) -> list[Tensor]:
    return body.forward_intermediates(pictures, indices=count, intermediates_only=True, **options)


def _laterals(body: Any, count: int, width: int) -> nn.ModuleList:
    with torch.no_grad():
        stages = _stages(body.eval(), torch.zeros(1, 1, 64, 64), count)
    return nn.ModuleList(convolution(maps.shape[1], width, kernel=1)[:-1] for maps in stages)


def pooled(maps: Tensor, region: Tensor | None = None) -> Tensor:
    """Log-mean-exp, to which only the cells of `region` add."""
    maps = maps if region is None else maps.masked_fill(~region, -1e4)
    return maps.logsumexp((2, 3)) - 2 * math.log(GRID)


def mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy and soft Dice, so that a small chest counts as much as a large one."""
    found = logits.sigmoid()
    dice = (2 * (found * masks).sum((2, 3)) + 1) / ((found + masks).sum((2, 3)) + 1)
    return 2 * F.binary_cross_entropy_with_logits(logits, masks) + 1 - dice.mean()


def locator_loss(maps: Tensor, targets: Tensor) -> Tensor:
    """The masks' loss, and inside the chest the errors of place and polarity."""
    inside = targets[:, thorax.INSIDE, None]
    weights = inside / inside.sum((2, 3), keepdim=True).clamp(min=1) / len(maps)
    masks, places, inverted = maps.split([3, 2, 1], 1)
    true_masks, true_places, true_inverted = targets.split([3, 2, 1], 1)
    misplaced = F.smooth_l1_loss(places, true_places, reduction="none", beta=0.02)
    polarity = F.binary_cross_entropy_with_logits(inverted, true_inverted, reduction="none")
    return mask_loss(masks, true_masks) + (weights * (3 * misplaced + 0.15 * polarity)).sum()


def findings_loss(
    maps: Tensor, present: Tensor, clear: Tensor, boxes: Tensor, boost: Tensor
) -> Tensor:
    """Multiple-instance loss: a finding lies in its box, if it has one, and in no `clear` cell."""
    peaks = boxes.amax((2, 3), keepdim=True)
    boxed = (peaks > IN_BOX)[..., 0, 0] & present
    missed = F.softplus(-pooled(maps, (boxes > IN_BOX) | ~boxed[..., None, None]))
    imagined = F.softplus(pooled(maps, clear))
    wanted = F.normalize(boxes.flatten(2).square(), p=1, dim=2)
    misplaced = F.kl_div(maps.flatten(2).log_softmax(2), wanted, reduction="none").sum(2)
    return (missed * present * boost + imagined + 0.5 * misplaced * boxed).sum(1).mean()


def distillation_loss(maps: Tensor, taught: Tensor) -> Tensor:
    """Match the teachers' logit for each finding, and where they put it."""
    logits, wanted = pooled(maps), pooled(taught)
    softened = 4 * F.binary_cross_entropy_with_logits(logits / 2, (wanted / 2).sigmoid())
    places, wanted_places = (both.flatten(2).log_softmax(2) for both in (maps, taught))
    misplaced = F.kl_div(places, wanted_places, reduction="none", log_target=True).sum(2)
    return FRONTAL * (softened + (misplaced * (0.05 + 0.5 * wanted.sigmoid())).mean())


def feature_loss(features: Tensor, taught: Tensor) -> Tensor:
    """Match what sets this film apart from the others of its batch, cell by cell."""
    return 2 * (1 - F.cosine_similarity(features, taught - taught.mean(0))).mean()


def compact_graph(network: nn.Module, side: int, credit: str) -> bytes:
    """ONNX whose large weights are stored in 8 bits. They are float32 again once it is loaded."""
    model = onnx.load_from_string(export_graph(network.cpu(), torch.zeros(1, 1, side, side)))
    graph, unpacking = model.graph, []
    for stored in list(graph.initializer):
        weights, name = numpy_helper.to_array(stored), stored.name
        if weights.size < 10_000 or weights.dtype != np.float32:
            continue
        within_output = (1, 2, 3) if weights.ndim == 4 else 0
        step = np.abs(weights).max(within_output, keepdims=True) / 127 + np.float32(1e-12)
        stored.CopyFrom(numpy_helper.from_array((weights / step).round().astype("i1"), f"{name}.8"))
        graph.initializer.append(numpy_helper.from_array(step, f"{name}.step"))
        unpacking += [
            helper.make_node("Cast", [f"{name}.8"], [f"{name}.32"], to=onnx.TensorProto.FLOAT),
            helper.make_node("Mul", [f"{name}.32", f"{name}.step"], [name]),
        ]
    for node in reversed(unpacking):
        graph.node.insert(0, node)
    return with_metadata(model.SerializeToString(), {"credit": credit})
