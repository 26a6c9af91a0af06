"""Classification of lung diseases in CT images using a wavelet-based convolutional network."""

from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, model_validator

from pleura.extras import needing_extra
from pleura.imaging.ct_slices import lung_slices
from pleura.imaging.lung_masks import LungMask
from pleura.imaging.stationary_wavelet import STATIONARY_BANDS, check_wavelet, stationary_wavelet
from pleura.learning.predictors import Estimator
from pleura.recipes import network_recipe as network
from pleura.recipes.lung_step import lungs_only
from pleura.recipes.recipe import View
from pleura.recipes.settings import FIT_ONLY, Slices, TopShare
from pleura.scans.scan import Modality, Scan

Channels = Literal["LL-LH-HL", "LL-HH-HH", "LL-LL-LL", "LL-LL-HH", "LH-HL-HH", "plain"]


class WaveletCnn(network.NetworkRecipe):
    """A pretrained network, retrained on the redundant wavelet transform of CT slices."""

    name = "wavelet-cnn"
    modality = Modality.CT
    paper: ClassVar[dict[str, object]] = {
        "backbone": "alexnet",
        "side": 227,
        "retrained": 1,
        # The paper gives none of these three.
        "hidden": 4096,
        "learning_rate": 1e-3,
        "epochs": 100,
    }

    slices: Slices = 48
    side: int = Field(224, ge=32, le=2048)
    """A slice is squeezed to a square of this many pixels."""
    wavelet: Annotated[str, BeforeValidator(check_wavelet)] = "db2"
    """Any discrete wavelet of PyWavelets."""
    channels: Channels = "LL-LH-HL"
    """LL-LH-HL, LL-HH-HH, LL-LL-LL, LL-LL-HH, LH-HL-HH, or plain, the baselines' default."""
    method: Annotated[Literal["proposed", "transfer", "svm"], FIT_ONLY] = "proposed"
    """proposed; or a baseline: transfer (only a new last layer) or svm (on frozen features)."""
    backbone: Annotated[str, Field(pattern=r"^[\w.-]+$"), FIT_ONLY] = "resnet18.a1_in1k"
    """alexnet, or a name in timm."""
    weights: Annotated[str, Field(exclude=True), FIT_ONLY] = "imagenet"
    """imagenet, which is downloaded; a file; or random. A model does not record this."""
    retrained: Annotated[float, Field(ge=0, le=1), FIT_ONLY] = 0.75
    """The share of the backbone's weights that is retrained: ResNet-18's last stage."""
    hidden: Annotated[int, Field(ge=2, le=8192), FIT_ONLY] = 512
    """Units in each of the two new layers."""
    dropout: Annotated[float, Field(ge=0, lt=1), FIT_ONLY] = 0.5
    """After each new layer."""
    top_share: TopShare = 0.1
    epochs: network.Epochs = 6
    batch_size: network.BatchSize = 8
    learning_rate: network.LearningRate = 0.004
    weight_decay: network.WeightDecay = 5e-4
    optimiser: network.Optimiser = "sgd"

    @model_validator(mode="before")
    @classmethod
    def _baselines_take_the_plain_image(cls, settings: Any) -> Any:
        baseline = isinstance(settings, dict) and settings.get("method", "proposed") != "proposed"
        return {"channels": "plain"} | settings if baseline else settings

    def view(self, scan: Scan, mask: LungMask | None = None) -> View:
        """Every slice that shows lung."""
        return View(*lung_slices(lungs_only(scan, self.lungs, mask), self.side))

    def extract(self, view: View) -> NDArray[Any]:
        """Three bands of each slice's stationary wavelet transform."""
        if self.channels == "plain":
            return view.frames[:, None].repeat(3, axis=1).astype(np.float16)
        bands = [STATIONARY_BANDS.index(band) for band in self.channels.split("-")]
        slices = [stationary_wavelet(one, self.wavelet)[bands] for one in view.frames]
        return np.array(slices, np.float16)

    def row_shape(self) -> tuple[int, ...]:
        """Three channels, as ImageNet backbones take."""
        return 3, self.side, self.side

    def deciding_share(self) -> float:
        """`top_share`, since disease may show in few slices."""
        return self.top_share

    def estimator(self, seed: int) -> Estimator:
        """The paper's network or one of its baselines, by `method`."""
        with needing_extra("deep", f"Training {self.name}"):
            from pleura.networks.backbones import Transfer
            from pleura.networks.classification import FeatureSvm

        transfer = Transfer(
            backbone=self.backbone, weights=self.weights, side=self.side, retrained=self.retrained
        )
        if self.method == "svm":
            return FeatureSvm(transfer.with_new_output, random_state=seed)
        proposed = partial(transfer.with_new_dense_layers, hidden=self.hidden, dropout=self.dropout)
        build = proposed if self.method == "proposed" else transfer.with_new_output
        return self.trainer(build, seed)
