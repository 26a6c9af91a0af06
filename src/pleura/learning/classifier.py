"""What Pleura's estimators share."""

from sklearn.base import BaseEstimator, ClassifierMixin

from pleura.learning.predictors import Predictor
from pleura.learning.samples import Codes, Probabilities, Samples


class Classifier(ClassifierMixin, BaseEstimator):
    """It predicts through its `predictor_`, so what is tested is what is saved."""

    classes_: Codes
    predictor_: Predictor

    def predict_proba(self, samples: Samples) -> Probabilities:
        """A row a sample, and a column for each of `classes_`."""
        return self.predictor_.probabilities(samples)

    def predict(self, samples: Samples) -> Codes:
        """The likeliest class of each row."""
        return self.classes_[self.predict_proba(samples).argmax(axis=1)]
