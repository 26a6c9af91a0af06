"""A pretrained DINOv2 as a frozen ONNX graph, so that it runs without PyTorch."""

import re
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor, nn

from pleura.networks.backbones import IMAGENET, reported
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


class _PatchMaps(nn.Module):
    """A grey picture in [0, 1] to (1, channels, patches, patches)."""

    def __init__(self, transformer: nn.Module) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, pictures: Tensor) -> Tensor:
        mean, spread = torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD])[..., None, None]
        maps = self.transformer.forward_intermediates(  # type: ignore[operator]
            (pictures - mean) / spread, BLOCKS, norm=True, stop_early=True, intermediates_only=True
        )
        return torch.cat(maps, dim=1)


def dinov2_graph(source: str) -> bytes:
    """`source` is a name on Hugging Face, or a copy of its model.safetensors."""
    local = Path(source).is_file()
    with reported("dinov2-small", source if local else IMAGENET, "huggingface.co", "embedding"):
        weights = load_file(source if local else hf_hub_download(source, "model.safetensors"))
        transformer = timm.create_model("vit_small_patch14_dinov2", img_size=SIDE)
        transformer.load_state_dict(checkpoint_filter_fn(_as_in_timm(weights), transformer))  # type: ignore[arg-type]
    return export_graph(_PatchMaps(transformer), torch.zeros(1, 1, SIDE, SIDE))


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
