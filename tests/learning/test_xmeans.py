import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from pleura.learning.xmeans import XMeans, bic


def around(centres, random):
    labels = np.arange(len(centres)).repeat(random.integers(30, 90, len(centres)))
    return centres[labels] + random.normal(size=(len(labels), centres.shape[1])), labels


@pytest.mark.parametrize("dimensions", [2, 20])
@pytest.mark.parametrize("clusters", range(1, 9))
def test_it_finds_the_number_of_well_separated_clusters(clusters, dimensions):
    for seed in range(2):
        random = np.random.default_rng([seed, clusters])
        centres = random.normal(size=(clusters, dimensions))
        points, labels = around(centres * 9 / pdist(centres).min(initial=np.inf), random)
        found = XMeans(random_state=seed).fit(points)
        assert found.n_clusters_ == clusters
        assert adjusted_rand_score(labels, found.predict(points)) == 1


def test_it_finds_a_grid_in_which_no_single_cut_pays():
    grid = np.array([(row, column) for row in range(3) for column in range(3)]) * 9.0
    assert XMeans(random_state=0).fit(around(grid, np.random.default_rng(0))[0]).n_clusters_ == 9


def test_bic_is_the_penalised_likelihood_of_spherical_clusters():
    points, labels = around(np.array([[0.0, 0, 0], [9, 0, 0]]), np.random.default_rng(0))
    residuals = points - np.array([points[labels == label].mean(axis=0) for label in labels])
    spread = np.sqrt((residuals**2).sum() / (3 * (len(points) - 2)))
    likelihood = stats.norm.logpdf(residuals, 0, spread).sum()
    likelihood += np.log(np.bincount(labels)[labels] / len(labels)).sum()
    assert bic(points, labels) == pytest.approx(likelihood - (1 + 6 + 1) / 2 * np.log(len(points)))


@pytest.mark.parametrize(
    ("points", "clusters"),
    [([[1.0, 2]], 1), ([[1.0, 2]] * 9, 1), ([[0.0], [5]] * 6, 2), ([[0.0], [5]], 1)],
)
def test_repeated_and_lone_points(points, clusters):
    assert XMeans().fit(points).n_clusters_ == clusters


def test_it_is_a_scikit_learn_estimator():
    results = check_estimator(XMeans(4), on_fail=None, on_skip=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []
