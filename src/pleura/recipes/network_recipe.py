"""The settings and steps that recipes with a network share."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, model_validator

from pleura.learning.predictors import Estimator, GraphPredictor
from pleura.learning.schedule import Schedule
from pleura.recipes.recipe import Recipe
from pleura.recipes.settings import FIT_ONLY

if TYPE_CHECKING:
    from pleura.networks.classification import Build

Epochs = Annotated[
    int, Field(ge=1, le=10_000, description="The most passes over the frames."), FIT_ONLY
]
BatchSize = Annotated[int, Field(ge=2, le=4096, description="Frames a step."), FIT_ONLY]
LearningRate = Annotated[
    float, Field(gt=0, le=10, description="The highest learning rate."), FIT_ONLY
]
WeightDecay = Annotated[float, Field(ge=0, le=10, description="The L2 weight."), FIT_ONLY]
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
    """Epochs without a better loss on the patients set aside, before training stops."""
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
        return ()

    def trainer(self, build: "Build", seed: int) -> Estimator:
        from pleura.networks.classification import NetworkClassifier

        schedule = Schedule(
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            optimiser=self.optimiser,
            weight_decay=self.weight_decay,
            annealed=self.annealed,
            patience=self.patience,
        )
        return NetworkClassifier(
            build,
            schedule,
            augment=self.modality if self.augment else None,
            class_weights=self.class_weights,
            random_state=seed,
        )
