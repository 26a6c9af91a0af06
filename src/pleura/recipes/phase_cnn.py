"""Multi-feature multi-scale CNN-derived COVID-19 classification from lung ultrasound data."""

from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from pleura.extras import needing_extra
from pleura.imaging import local_phase
from pleura.imaging.frame_choice import choose_frames
from pleura.imaging.lung_masks import LungMask
from pleura.imaging.resizing import central_square, resize
from pleura.learning.predictors import Estimator
from pleura.recipes import network_recipe as network
from pleura.recipes.lung_step import lungs_only
from pleura.recipes.recipe import View
from pleura.recipes.settings import FIT_ONLY, FrameCount, Shares, split_words
from pleura.scans.scan import Modality, Scan


def _image_names(value: object) -> object:
    """`enhanced` stands for both enhanced images, and so on. The order is always the same."""
    words = split_words(value)
    if not isinstance(words, list | tuple):
        return words
    known = [*local_phase.PHASE_IMAGES, "enhanced", "symmetry", "all"]
    if not words or any(word not in known for word in words):
        raise ValueError(f"choose from {', '.join(known)}")
    return [name for name in local_phase.PHASE_IMAGES if {name, name[:-1], "all"} & set(words)]


class PhaseCnn(network.NetworkRecipe):
    """A multi-scale residual network on local phase images of ultrasound frames."""

    name = "phase-cnn"
    modality = Modality.ULTRASOUND
    paper: ClassVar[dict[str, object]] = {
        "crop_side": 334,
        "side": 512,
        "learning_rate": 1e-5,
        "weight_decay": 0,
        # The paper gives none of these three.
        "width": 32,
        "epochs": 100,
        "patience": 10,
    }

    frames: FrameCount = 5
    crop_side: int = Field(128, ge=32, le=2048)
    """The central square is brought to this size, and then filtered."""
    side: int = Field(128, ge=64, le=2048)
    """The size at which the network takes the images."""
    inputs: Annotated[tuple[str, ...], BeforeValidator(_image_names)] = local_phase.PHASE_IMAGES
    """Any of the five images, or enhanced, symmetry or all."""
    wavelengths: Shares = local_phase.WAVELENGTHS
    """Where each filter peaks, as a share of the side."""
    attenuation: float = Field(local_phase.ATTENUATION, ge=0, le=20)
    """How fast the transmission map falls with depth."""
    radii: Shares = local_phase.RADII
    """Of the radial symmetry, as shares of the side."""
    fusion: Annotated[Literal["early", "mid", "late"], FIT_ONLY] = "mid"
    """Where the images meet: early, mid or late."""
    width: Annotated[int, Field(ge=2, le=256), FIT_ONLY] = 8
    """Feature maps of the first layer."""
    epochs: network.Epochs = 20
    batch_size: network.BatchSize = 16
    learning_rate: network.LearningRate = 2e-3
    weight_decay: network.WeightDecay = 0.01
    optimiser: network.Optimiser = "adamw"

    def view(self, scan: Scan, mask: LungMask | None = None) -> View:
        """The central square of each chosen frame."""
        scan = lungs_only(scan, self.lungs, mask)
        numbers, frames = choose_frames(scan.frames, scan.frame_count, self.frames)
        return View(numbers, np.stack([central_square(frame, self.crop_side) for frame in frames]))

    def extract(self, view: View) -> NDArray[Any]:
        """The local phase images of each frame."""
        filters = self.model_dump(include={"wavelengths", "attenuation", "radii"})
        frames = (local_phase.phase_images(f, wanted=self.inputs, **filters) for f in view.frames)
        resized = [[resize(one, self.side, self.side) for one in images] for images in frames]
        return np.array(resized, np.float16)

    def row_shape(self) -> tuple[int, ...]:
        """A channel for each of `inputs`."""
        return len(self.inputs), self.side, self.side

    def estimator(self, seed: int) -> Estimator:
        """The multi-scale network, trained from scratch."""
        with needing_extra("deep", f"Training {self.name}"):
            from pleura.networks.multi_scale import multi_scale_network

        build = partial(multi_scale_network, len(self.inputs), fusion=self.fusion, width=self.width)
        return self.trainer(build, seed)
