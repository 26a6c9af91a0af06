"""The settings and steps that recipes with a network share."""

from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, model_validator

from pleura.extras import needing_extra
from pleura.learning.predictors import Estimator, GraphPredictor
from pleura.learning.schedule import Schedule
from pleura.recipes.recipe import Recipe
from pleura.recipes.settings import FIT_ONLY, bounded

if TYPE_CHECKING:
    from pleura.networks.classification import Build

Epochs = Annotated[int, bounded(1, 10_000, "The most passes over the frames."), FIT_ONLY]
BatchSize = Annotated[int, bounded(2, 4096, "Frames a step."), FIT_ONLY]
LearningRate = Annotated[float, Field(gt=0, le=10, description="At its highest."), FIT_ONLY]
WeightDecay = Annotated[float, bounded(0, 10, "The L2 weight."), FIT_ONLY]
Optimiser = Annotated[
    Literal["adamw", "sgd"], Field(description="adamw, or sgd with momentum 0.9."), FIT_ONLY
]


class NetworkRecipe(Recipe):
    """Its `extract` gives each frame as (channels, side, side), in half precision."""

    predictor_type = GraphPredictor
    paper: ClassVar[dict[str, object]]

    preset: Annotated[Literal["laptop", "paper"], FIT_ONLY] = "laptop"
    """'paper' changes the other defaults to the paper's own, which need a GPU."""
    epochs: Epochs
    learning_rate: LearningRate
    weight_decay: WeightDecay
    optimiser: Optimiser
    batch_size: BatchSize
    patience: Annotated[int, Field(ge=1), FIT_ONLY] = 5
    """Epochs without a better loss on the validation set, before training stops."""
    annealed: Annotated[bool, FIT_ONLY] = True
    """Warm the learning rate up, then lower it along a cosine."""
    augment: Annotated[bool, FIT_ONLY] = True
    """Vary each training frame's pose and gain."""
    class_weights: Annotated[bool, FIT_ONLY] = True
    """Make every class count equally in the loss."""

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, settings: Any) -> Any:
        plain = {"annealed": False, "augment": False, "class_weights": False}
        wanted = isinstance(settings, dict) and settings.get("preset") == "paper"
        return plain | cls.paper | settings if wanted else settings

    def feature_names(self) -> tuple[str, ...]:
        """None, since a network takes pictures."""
        return ()

    def trainer(self, build: "Build", seed: int) -> Estimator:
        """An estimator that trains the network from `build` with these settings."""
        with needing_extra("deep", f"Training {self.name}"):
            from pleura.networks.classification import NetworkClassifier

        schedule = Schedule(**self.model_dump(include={field.name for field in fields(Schedule)}))
        augment = self.modality if self.augment else None
        return NetworkClassifier(build, schedule, augment, self.class_weights, seed)
