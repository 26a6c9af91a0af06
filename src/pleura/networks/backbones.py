"""Pretrained networks, by their timm names."""

from typing import Any

import timm
from torch import nn

from pleura.errors import PleuraError


def timm_backbone(name: str, *, pretrained: bool = True, **options: Any) -> nn.Module:
    """Weights come from Hugging Face or its local cache. Random ones are never a fallback."""
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except Exception as error:  # timm passes on whatever the download or the name raised.
        raise PleuraError(
            f"The pretrained network {name!r} could not be loaded ({error}). Check its name, and "
            "that huggingface.co can be reached the first time."
        ) from error
