import numpy as np
import pytest

from callprint.models.perceptron import NIST_PRIOR, Perceptron
from callprint.pipelines.evaluation.metrics import eer, min_dcf


def test_inputs_are_normalized_and_pass_one_hidden_layer():
    hidden = np.array([[1.0], [-2.0], [0.5]])
    perceptron = Perceptron(np.array([1.0, 10.0]), np.array([2.0, 5.0]), hidden, np.array([3.0, -1.0]))
    fused = perceptron(np.array([[5.0, 15.0], [5.0, np.nan], [np.nan, np.nan]]))
    np.testing.assert_allclose(fused, [3 * np.tanh(0.5) - 1, 3 * np.tanh(2.5) - 1, np.nan])


def test_the_prior_gives_the_nist_cost():
    genuine, impostor = np.array([0.0, 5, 5, 5]), np.array([1.0] * 99 + [6])
    assert 0.1 * min_dcf(genuine, impostor, NIST_PRIOR) == pytest.approx(10 * 0.01 * 0.25 + 0.99 * 0.01)


@pytest.mark.parametrize("prior", [NIST_PRIOR, 0.5])
def test_it_learns_the_true_llr_at_any_prior(prior):
    rng = np.random.default_rng(0)
    perceptron = Perceptron.fit(rng.normal(1, 1, (2000, 1)), rng.normal(-1, 1, (2000, 1)), prior)
    np.testing.assert_allclose(perceptron(np.array([[-0.5], [0], [1]])), [-1, 0, 2], atol=0.3)


def test_it_learns_what_no_linear_fusion_could():
    points = np.random.default_rng(0).normal(size=(2000, 2))
    alike = points.prod(1) > 0
    fused = Perceptron.fit(points[:1000][alike[:1000]], points[:1000][~alike[:1000]])(points[1000:])
    assert eer(fused[alike[1000:]], fused[~alike[1000:]]) < 0.1
