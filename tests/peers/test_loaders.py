"""However a loader samples, its examples come once each, and in the data set's order."""

import numpy as np
import pytest
import torch
from torch.utils import data

from bnnood.data.opening import open_inputs

ROWS = torch.arange(60.0).reshape(30, 2)
LABELS = torch.arange(30) % 3
EXAMPLES = data.TensorDataset(ROWS, LABELS)


class Stream(data.IterableDataset):
    def __iter__(self):
        return zip(ROWS, LABELS, strict=True)

    def __len__(self):
        return len(ROWS)


class Buckets:
    def __iter__(self):
        return iter(torch.randperm(30).reshape(6, 5).tolist())


def shuffled_batches():
    return data.BatchSampler(data.RandomSampler(EXAMPLES), 7, drop_last=True)


LOADERS = {
    "shuffled": lambda: data.DataLoader(EXAMPLES, 7, shuffle=True, drop_last=True),
    "weighted": lambda: data.DataLoader(
        EXAMPLES, 7, sampler=data.WeightedRandomSampler(LABELS + 1.0, 12)
    ),
    "distributed": lambda: data.DataLoader(
        EXAMPLES, 7, sampler=data.DistributedSampler(EXAMPLES, 4, 1)
    ),
    "batch sampler": lambda: data.DataLoader(EXAMPLES, batch_sampler=shuffled_batches()),
    "own batches": lambda: data.DataLoader(EXAMPLES, batch_sampler=Buckets()),
    "batches as indices": lambda: data.DataLoader(EXAMPLES, None, sampler=shuffled_batches()),
    "no batches": lambda: data.DataLoader(EXAMPLES, None, shuffle=True),
    "iterable": Stream,
    "loader of an iterable": lambda: data.DataLoader(Stream(), 7, drop_last=True),
}


@pytest.mark.parametrize("name", LOADERS)
def test_every_example_comes_once_and_in_order(name):
    inputs = open_inputs(LOADERS[name]())
    np.testing.assert_array_equal(inputs.array, ROWS)
    np.testing.assert_array_equal(inputs.labels, LABELS)


def test_a_split_that_a_sampler_makes_is_kept():
    loader = data.DataLoader(EXAMPLES, 3, sampler=data.SubsetRandomSampler(range(20, 30)))
    np.testing.assert_array_equal(open_inputs(loader).array, ROWS[20:])


def test_the_users_loader_and_random_numbers_are_left_alone():
    loader = LOADERS["shuffled"]()
    state = torch.get_rng_state()
    open_inputs(loader)
    assert torch.equal(torch.get_rng_state(), state)
    assert len(list(loader)) == 4
