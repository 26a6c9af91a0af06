import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pleura.learning.logistic import Logistic
from pleura.learning.samples import Samples


@pytest.mark.parametrize("classes", [2, 3])
def test_the_stored_weights_give_scikit_learns_probabilities(classes):
    labels = np.arange(70) % 5 % classes
    values = np.random.default_rng(0).normal(labels[:, None] + 50, [1, 9], (70, 2))
    oracle = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    samples = Samples(values.astype(np.float32))
    ours = Logistic(penalty=1).fit(samples, labels, np.arange(70)).predict_proba(samples)
    np.testing.assert_allclose(ours, oracle.fit(values, labels).predict_proba(values), atol=1e-4)
