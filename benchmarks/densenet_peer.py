"""Decoding a film, then DenseNet-121 at 224 pixels, which is TorchXRayVision's default network.

`python benchmarks/densenet_peer.py FILM` is the same as a script. It reads no weights.
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

torch.set_num_threads(1)
NETWORK = timm.create_model("densenet121", in_chans=1, num_classes=18).eval()


@torch.inference_mode()
def classify(file: Path) -> torch.Tensor:
    film = Image.open(file).convert("L").resize((224, 224), Image.BILINEAR)
    return NETWORK(torch.from_numpy(np.asarray(film, np.float32) / 255)[None, None]).sigmoid()


if __name__ == "__main__":
    print(classify(Path(sys.argv[1])))
