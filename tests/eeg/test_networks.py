import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bnnood.eeg.channels.electrodes import BIPOLAR, ELECTRODES, graph_neighbours
from bnnood.eeg.networks import classifier_for, deepsoz, initial_params, layers
from bnnood.eeg.networks.cnn_blstm import NarrowConv
from bnnood.eeg.networks.inputs import augment, splice
from bnnood.noisy import objectives
from bnnood.noisy.classifier import sample_outputs

KEY = jax.random.key(0)
FEW = ("C3", "Cz", "C4")


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def randomised(module, *inputs):
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(module.init, KEY, *inputs)
    return jax.tree.map(lambda leaf: 0.2 * rng.normal(size=leaf.shape).astype(np.float32), shapes)


def test_the_lstm_equals_flax_cells_run_both_ways():
    x, module = noise(2, 5, 3), layers.BiLSTM(4)
    variables = randomised(module, x)
    weights, expected = variables["params"], []
    for way in (0, 1):
        cell = {}
        for index, gate in enumerate("ifgo"):
            columns = slice(16 * way + 4 * index, 16 * way + 4 * index + 4)
            cell[f"i{gate}"] = {"kernel": weights["input"]["kernel"][:, columns]}
            hidden = weights["kernel"][way][:, 4 * index : 4 * index + 4]
            cell[f"h{gate}"] = {"kernel": hidden, "bias": weights["input"]["bias"][columns]}
        rnn = nn.RNN(nn.LSTMCell(4), reverse=bool(way), keep_order=True)
        expected.append(jax.jit(rnn.apply)({"params": {"cell": cell}}, x))
    found = jax.jit(module.apply)(variables, x)
    np.testing.assert_allclose(found, np.concatenate(expected, -1), atol=1e-5)


def test_the_narrow_convolution_equals_flax():
    x = noise(3, 10, 2)
    variables = randomised(NarrowConv(4), x)
    expected = nn.Conv(4, 3).apply(variables, x.T).T
    np.testing.assert_allclose(jax.jit(NarrowConv(4).apply)(variables, x), expected, atol=1e-5)


def test_frozen_batch_norm_standardises_its_first_batch_and_then_ignores_the_batch():
    x, module = 5 + 3 * noise(50, 4), layers.FrozenBatchNorm()
    variables = module.init(KEY, x)
    np.testing.assert_allclose(
        module.apply(variables, x[:1]), ((x - x.mean(0)) / x.std(0))[:1], atol=1e-4
    )


def test_deepsoz_has_the_published_size():
    clips = np.zeros((1, 2, 19, 200), np.float16)
    shapes = jax.eval_shape(lambda: initial_params(KEY, "deepsoz", ELECTRODES, clips))
    # PyTorch's LSTM has a second bias. One logit in place of two pays for the onset-zone head.
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == 510_458 - 800


def test_deepsoz_attends_as_flax_does_and_its_short_cut_changes_nothing(monkeypatch):
    monkeypatch.setattr(layers, "DROPOUT", 0.0)
    tokens = noise(3, 5, 16)
    variables = randomised(deepsoz.Head(localise=True), tokens)
    full, state = jax.jit(
        lambda: deepsoz.Head(localise=True).apply(variables, tokens, capture_intermediates=True)
    )()
    short = jax.jit(deepsoz.Head().apply)(variables, tokens)
    np.testing.assert_allclose(short.logits, full.logits, atol=1e-5)
    assert full.features.shape == (4,)

    own = variables["params"]
    theirs = {
        name: {
            "kernel": own[name]["kernel"].reshape(16, 8, 2),
            "bias": own[name]["bias"].reshape(8, 2),
        }
        for name in ("query", "key", "value")
    }
    theirs["out"] = own["attended"] | {"kernel": own["attended"]["kernel"].reshape(8, 2, 16)}
    expected = jax.jit(nn.MultiHeadAttention(8).apply)({"params": theirs}, tokens)
    (attended,) = state["intermediates"]["attended"]["__call__"]
    np.testing.assert_allclose(attended.reshape(expected.shape), expected, atol=1e-4)


@pytest.mark.slow
def test_tgcn_varies_with_dropout_and_sees_eight_seconds_each_way():
    clips = np.repeat(noise(1, 20, 3, 8), 2, axis=0)
    clips[1, 0] += 5
    params = initial_params(KEY, "tgcn", FEW, clips)
    logits = sample_outputs(classifier_for("tgcn", FEW), params, clips).logits
    assert logits.shape == (2, 20, 20)
    assert np.ptp(logits, axis=1).min() > 0
    changed = np.abs(logits[0] - logits[1]).max(axis=0) > 1e-6
    assert changed[:5].all()
    assert not changed[9:].any()


def test_twenty_draws_add_little_to_a_cnn_blstm_step():
    batch = {"input": noise(1, 4, 3, 200), "label": np.ones((1, 4)), "weight": np.ones((1, 4))}
    classifier = classifier_for("cnn-blstm", FEW)
    params = jax.eval_shape(lambda: initial_params(KEY, "cnn-blstm", FEW, batch["input"]))

    def flops(objective):
        return jax.jit(objective.losses).lower(KEY, params, batch).cost_analysis()["flops"]

    plain = flops(objectives.cross_entropy(classifier))
    assert flops(objectives.bundl(classifier, "over")) < 1.2 * plain


@pytest.mark.parametrize("channels", [ELECTRODES, BIPOLAR])
def test_neighbours_are_other_channels_on_the_same_side_or_near_it(channels):
    near = dict(zip(channels, graph_neighbours(channels), strict=True))
    assert all(indices and channels.index(name) not in indices for name, indices in near.items())
    name, close, far = ("O1", "T5", "Fp2") if "O1" in near else ("T5-O1", "T3-T5", "Fp2-F8")
    assert channels.index(close) in near[name]
    assert channels.index(far) not in near[name]


def test_augmentation_keeps_a_spike_within_half_a_second_and_may_swap_sides():
    clip = jnp.zeros((5, 3, 200)).at[2, 0, 100].set(1)
    clips = jax.jit(jax.vmap(lambda key: augment(key, clip, [2, 1, 0])))(jax.random.split(KEY, 64))
    _, seconds, channels, samples = np.nonzero(np.asarray(clips))
    assert np.abs(200 * seconds + samples - 500).max() <= 100
    assert set(channels) == {0, 2}


def test_splices_keep_every_second_with_its_label_and_make_boundaries():
    labels = jnp.repeat(jnp.array([[0.0], [1.0]]), 10, axis=1)
    batch = {"label": labels, "input": 7 * labels[..., None, None] * jnp.ones((3, 4))}
    spliced = jax.vmap(splice, (0, None))(jax.random.split(KEY, 200), batch)
    np.testing.assert_array_equal(spliced["input"].mean(axis=(-1, -2)), 7 * spliced["label"])
    np.testing.assert_array_equal(spliced["label"].sum(axis=1), 1)
    assert 0.1 < np.diff(spliced["label"]).any(axis=(1, 2)).mean() < 0.4
