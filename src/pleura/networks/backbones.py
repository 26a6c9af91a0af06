"""Pretrained networks. `weights` is "imagenet", "random" or a file; random is never a fallback."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import timm
import torch
from torch import nn
from torchvision import models

from pleura.errors import PleuraError

IMAGENET, RANDOM = "imagenet", "random"


def timm_backbone(name: str, weights: str = IMAGENET, **options: Any) -> nn.Module:
    """ImageNet weights come from Hugging Face, or from its local cache."""
    file = {} if weights in (IMAGENET, RANDOM) else {"file": weights}
    with reported(name, weights, "huggingface.co"):
        if file:  # Once the head is changed, timm no longer minds a file that fits nowhere.
            timm.models.load_checkpoint(timm.create_model(name), weights, strict=True)
        return timm.create_model(name, weights != RANDOM, pretrained_cfg_overlay=file, **options)


def alexnet(weights: str = IMAGENET) -> models.AlexNet:
    """ImageNet weights come from torchvision's download. A file is in torchvision's layout."""
    with reported("alexnet", weights, "download.pytorch.org"):
        network = models.alexnet(weights="DEFAULT" if weights == IMAGENET else None)
        if weights not in (IMAGENET, RANDOM):
            network.load_state_dict(torch.load(weights, "cpu", weights_only=True))
        return network


@contextmanager
def reported(name: str, weights: str, host: str, setting: str = "weights") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Whatever the download, the name or the file raised.
        cause = str(error).partition("\n")[0][:200]
        advice = f"Check the name, and that {host} can be reached, or set {setting}=FILE"
        raise PleuraError(
            f"The network {name!r} could not be loaded with the weights {weights!r} ({cause}). "
            f"{advice if weights == IMAGENET else 'Check that both names are right'}."
        ) from error
