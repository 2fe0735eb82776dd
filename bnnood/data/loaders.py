"""PyTorch's loaders. They are set up for training, which needs neither order nor every example."""

import copy
import sys
from typing import Any


def is_iterable_data_set(data: Any) -> bool:
    """It inherits a `__getitem__` that only raises."""
    torch = sys.modules.get("torch")  # Whoever has one has imported it.
    return torch is not None and isinstance(data, torch.utils.data.IterableDataset)


def in_order(stream: Any) -> Any:
    """For a `DataLoader`, a copy that gives each of its examples once, in the data set's order."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(stream, torch.utils.data.DataLoader):
        return stream
    # With a generator of its own, it leaves the user's random numbers alone.
    changes = {"drop_last": False, "in_order": True, "generator": torch.Generator()}
    changes["persistent_workers"] = False
    if not is_iterable_data_set(stream.dataset):
        role = "sampler" if stream.batch_sampler is None else "batch_sampler"
        changes[role] = _indices(getattr(stream, role), torch.utils.data)
    loader = copy.copy(stream)  # A subclass keeps its own ways.
    vars(loader).update(changes)  # A loader refuses to have these assigned.
    return loader


def _indices(sampler: Any, kinds: Any) -> Any:
    """A sampler may also choose a part of the data set, such as a split, and that is kept."""
    if isinstance(sampler, kinds.BatchSampler) and hasattr(sampler, "sampler"):
        rows = _indices(sampler.sampler, kinds)
        return kinds.BatchSampler(rows, sampler.batch_size, drop_last=False)
    if isinstance(sampler, kinds.RandomSampler | kinds.SequentialSampler):
        return range(len(sampler.data_source))
    if isinstance(sampler, kinds.DistributedSampler):
        return range(len(sampler.dataset))
    if isinstance(sampler, kinds.WeightedRandomSampler):
        return sampler.weights.nonzero().ravel().tolist()
    if isinstance(sampler, kinds.SubsetRandomSampler):
        return [int(row) for row in sampler.indices]
    if isinstance(sampler, list | tuple | range):
        return sampler
    drawn = list(sampler)
    if drawn and isinstance(drawn[0], list):
        # It may batch only examples of one size, so each goes alone.
        return [[row] for row in sorted({int(row) for batch in drawn for row in batch})]
    return sorted(set(map(int, drawn)))
