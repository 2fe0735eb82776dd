import jax
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy import stats
from sklearn.datasets import load_digits, load_sample_image
from synthetic import blobs

import bnnood
from bnnood.nn.sampler import Model, Output, sample
from bnnood.ood.contract import Reference, keys_of
from bnnood.ood.methods import arht_paper
from bnnood.stats.metrics import auroc


def noisy(key, x):
    return Output(x + 0.3 * jax.random.normal(key, x.shape))


def published_statistic(n1, mean1, scatter1, draws):
    """The formulae as printed, with explicit inverses."""
    n2, p = draws.shape
    n = n1 + n2 - 2
    gamma, pooled, shift = p / n, (scatter1 + (n2 - 1) * np.cov(draws.T)) / n, mean1 - draws.mean(0)
    candidates = []
    for ridge in (0.01, 0.05, 0.1):
        inverse = np.linalg.inv(pooled + ridge * np.eye(p))
        m, slope = np.trace(inverse) / p, np.trace(inverse @ inverse) / p
        a = 1 - ridge * m
        theta1 = a / (1 - gamma * a)
        theta2 = a / (1 - gamma * a) ** 3 - ridge * (m - ridge * slope) / (1 - gamma * a) ** 4
        power = m + theta1 + (1 + gamma * theta1) * (np.trace(pooled) / p - ridge * theta1)
        rht = n1 * n2 / (n1 + n2) * shift @ inverse @ shift
        statistic = np.sqrt(p) * (rht / p - theta1) / np.sqrt(2 * theta2)
        candidates.append((power / np.sqrt(gamma * theta2), statistic))
    return max(candidates)[1]


def test_scores_follow_algorithm_1():
    rows = np.float32(blobs(43, seed=0)[0])
    model = Model(Partial(noisy))
    state = arht_paper.fit(jax.random.key(0), model, Reference(rows[:40], None, rows[:0]))
    draws = jax.device_get(sample(model, keys_of(state), rows[40:]))
    size, mean, scatter = state.reference
    assert (size, draws.embedding.shape[1]) == (5 * 40, 300)
    np.testing.assert_allclose(mean, rows[:40].mean(axis=0), atol=0.5)
    np.testing.assert_allclose(scatter / size, np.cov(rows[:40].T, ddof=0), atol=0.4)
    expected = [published_statistic(size, mean, scatter, np.float64(x)) for x in draws.embedding]
    np.testing.assert_allclose(arht_paper.score(state, draws), expected, rtol=1e-8)


def test_the_asymptotic_p_value_is_available_and_invalid(embedding_detector):
    data, held_out, new = (blobs(200, seed)[0] for seed in range(3))
    result = bnnood.fit(data, model=noisy, method="arht-paper", calibration=held_out).score(new)
    np.testing.assert_allclose(result.asymptotic_p_value, stats.norm.sf(result.score), atol=1e-12)
    assert np.mean(result.asymptotic_p_value < 0.05) > 0.95
    assert np.mean(result.p_value < 0.05) < 0.12
    with pytest.raises(bnnood.BnnoodError, match="Only arht-paper"):
        _ = embedding_detector.score(new).asymptotic_p_value


def rectified(key, x):
    return Output(jax.nn.relu(noisy(key, x).embedding[:4]))


def test_a_frozen_relu_model_gets_a_warning():
    rows = np.float32(blobs(40, seed=0)[0])
    with pytest.warns(bnnood.BnnoodWarning, match="ReLU"):
        arht_paper.fit(jax.random.key(0), Model(Partial(rectified)), Reference(rows, None, rows))


@pytest.fixture(scope="module")
def digits():
    loaded = load_digits()
    images = np.uint8(15 * loaded.images[..., None].repeat(3, axis=-1))
    detector = bnnood.fit(images[:900], loaded.target[:900], method="arht-paper", epochs=8)
    return detector, images[900:1000]


@pytest.mark.slow
def test_its_own_network_ranks_other_images_above_digits(digits, tmp_path):
    detector, new = digits
    photograph = load_sample_image("china.jpg")[:400:5, :400:5]
    patches = photograph.reshape(10, 8, 10, 8, 3).swapaxes(1, 2).reshape(100, 8, 8, 3)
    detector.save(tmp_path / "detector")
    scores = bnnood.load(tmp_path / "detector").score(new).score
    np.testing.assert_array_equal(scores, detector.score(new).score)
    assert auroc(scores, detector.score(patches).score) > 0.9


@pytest.mark.slow
def test_a_faint_image_is_no_nearer_to_the_mean_than_a_strong_one(digits):
    """That is how the supplement's network comes to rank outliers below ordinary images."""
    detector, new = digits
    faint = new // 3 + np.uint8([40, 80, 120])
    ratios = detector.score(faint).score / detector.score(new).score
    assert np.median(ratios) == pytest.approx(1, abs=0.03)
    assert np.isfinite(detector.score(np.zeros_like(new[:1])).score).all()
