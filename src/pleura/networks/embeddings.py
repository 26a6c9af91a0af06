"""Frozen pretrained backbones, converted to ONNX. No code that comes with them is run."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from safetensors.torch import load_file
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor, nn

from pleura.imaging.graphs import MAX_SIDE, Graph
from pleura.networks.export import export_graph

SIDE = 196
# The last blocks name objects. The middle ones describe texture and shape, and cost less.
BLOCKS = (5, 7, 9)
_TIMM_NAMES = {
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^encoder\.layer": "blocks",
    r"^layernorm": "norm",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention\.query": "attn.qkv",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}


class Dinov2Maps(nn.Module):
    """The middle blocks of DINOv2-small, with random weights until its own are loaded."""

    def __init__(self) -> None:
        super().__init__()
        self.transformer: Any = timm.create_model("vit_small_patch14_dinov2", img_size=SIDE)

    def forward(self, pictures: Tensor) -> Tensor:
        """A grey picture in [0, 1] to (1, channels, patches, patches)."""
        mean, spread = torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD])[..., None, None]
        maps = self.transformer.forward_intermediates(
            (pictures - mean) / spread, BLOCKS, norm=True, stop_early=True, intermediates_only=True
        )
        return torch.cat(maps, dim=1)


class _TimmMaps(nn.Module):
    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, pictures: Tensor) -> Tensor:
        if not hasattr(self.backbone, "forward_intermediates"):
            return self.backbone(pictures)
        # Unlike `forward_features`, this has one layout for all architectures.
        return self.backbone.forward_intermediates(
            pictures, indices=1, norm=True, intermediates_only=True
        )[-1]


class _LastHiddenState(nn.Module):
    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, pictures: Tensor) -> Tensor:
        return self.backbone(pixel_values=pictures, return_dict=True).last_hidden_state


def dinov2_graph(weights: Path) -> bytes:
    """The middle blocks of `facebook/dinov2-small`, from its model.safetensors."""
    network = Dinov2Maps()
    transformer = network.transformer
    transformer.load_state_dict(checkpoint_filter_fn(_as_in_timm(load_file(weights)), transformer))
    del transformer.blocks[BLOCKS[-1] + 1 :]  # They are never run, and exporting needs the memory.
    return export_graph(network, torch.zeros(1, 1, SIDE, SIDE))


def timm_graph(folder: Path) -> tuple[bytes, tuple[float, ...], tuple[float, ...]]:
    """The last maps of a timm model, and the mean and standard deviation that it expects."""
    backbone: Any = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
    config = backbone.pretrained_cfg
    colours, side, _ = config["input_size"]
    return _checked_graph(_TimmMaps(backbone), colours, side), config["mean"], config["std"]


def transformers_graph(folder: Path, side: int) -> bytes:
    """The last hidden state of a Transformers vision model, or of a CLIP-like one's image half."""
    from transformers import AutoModel

    backbone, report = AutoModel.from_pretrained(
        folder,
        trust_remote_code=False,
        use_safetensors=True,
        attn_implementation="eager",  # A config could otherwise name a kernel to download.
        dtype=torch.float32,
        output_loading_info=True,
    )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its weights lack {missing[0]}")
    backbone = getattr(backbone, "vision_model", backbone)
    colours = getattr(backbone.config, "num_channels", 3)
    return _checked_graph(_LastHiddenState(backbone), colours, side)


def _checked_graph(network: nn.Module, colours: int, side: int) -> bytes:
    """An export can go wrong in silence, and some backbones shuffle their patches."""
    if side > MAX_SIDE:
        raise ValueError(f"it takes pictures of over {MAX_SIDE} pixels")
    traced, other = np.random.default_rng(0).standard_normal((2, 1, colours, side, side), "f")
    graph = export_graph(network, torch.from_numpy(traced))
    with torch.no_grad():
        wanted = network(torch.from_numpy(other)).numpy()
    if not np.allclose(Graph(graph).run(other), wanted, atol=0.01 * abs(wanted).max()):
        raise ValueError("it gives other features as ONNX than in PyTorch")
    return graph


def _as_in_timm(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for name, values in weights.items():
        if re.search(r"mask_token|\.key\.|\.value\.", name):
            continue
        if ".query." in name:
            parts = ("query", "key", "value")
            values = torch.cat([weights[name.replace("query", part)] for part in parts])
        for pattern, replacement in _TIMM_NAMES.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = values
    return renamed
