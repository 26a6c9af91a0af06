"""Whether a picture is a frontal chest film, of the kind of people that a model learned from."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pleura.errors import Message
from pleura.imaging.descriptor import Descriptor
from pleura.learning.samples import Codes
from pleura.scans.scan import Modality
from pleura.uncertainty.out_of_distribution import Detector, Novelty

NOT_FRONTAL = Message("not_frontal_chest", "this does not look like a frontal chest film")
OTHER_PEOPLE = {
    "children": Message("adult", "this looks like an adult's chest, and the model is for children"),
    "adults": Message("child", "this looks like a child's chest, and the model is for adults"),
}
# A model is for children, or for adults, if fewer of its training films than this are the others'.
LEAST_SHARE = 0.03
# A logit nearer to 0 than this may be an adolescent's, whom neither kind of model knows well.
CLEAR_AGE = 1.5


class ChestChecks(NamedTuple):
    """What the chest networks say of a picture, apart from disease. It is a film's descriptor."""

    frontal: Any
    child: Any
    """A logit, above 0 for a child."""


class ChestDetector(Detector):
    """Refuses the wrong picture or the wrong people. An unfamiliar hospital is only unusual."""

    population: Literal["children", "adults"] | None

    @classmethod
    def fit(
        cls, descriptors: Descriptor, labels: Codes, units: Codes, modality: Modality, seed: int
    ) -> Self:
        """From the training films' `ChestChecks`."""
        checks = ChestChecks(*descriptors.T)
        children = np.mean(checks.child > 0, where=(checks.frontal > 0) | ~checks.frontal.any())
        if LEAST_SHARE <= children <= 1 - LEAST_SHARE:
            return cls(population=None)
        return cls(population="children" if children > 0.5 else "adults")

    @staticmethod
    def misfits(descriptors: Descriptor, modality: Modality) -> NDArray[np.bool_]:
        """Which pictures are no frontal chest films."""
        return ChestChecks(*descriptors.T).frontal == 0

    def novelty(self, descriptor: Descriptor, values: NDArray[Any]) -> Novelty:
        """`values` are what the recipe extracted from the film."""
        checks = ChestChecks(*descriptor)
        if not checks.frontal:
            return Novelty(NOT_FRONTAL)
        if self.population:
            belongs = checks.child if self.population == "children" else -checks.child
            if belongs < CLEAR_AGE:
                return Novelty(OTHER_PEOPLE[self.population] if belongs < 0 else "", True)
        error = self.reconstruction_error
        far = error and error.distances(values).min() > error.known
        return Novelty(unusual=bool(far))
