"""Selection and sorting of distinct integer keys, in place."""

import numpy as np

from blockmatch.kernels.core.jit import helper


@helper
def keep_smallest(keys: np.ndarray, count: int, kept: int) -> None:
    """Move the `kept` smallest of `keys[:count]` to the front, with the largest of them last."""
    low, high, target = np.uint64(0), np.uint64(count - 1), np.uint64(kept - 1)
    one = np.uint64(1)
    while low < high:
        middle = (low + high) >> one
        pivot, keys[middle] = keys[middle], keys[high]
        split, at = low, low
        while at < high:  # always swapping is quicker than guessing the branch
            key = keys[at]
            keys[at], keys[split] = keys[split], key
            split += np.uint64(key < pivot)
            at += one
        keys[high], keys[split] = keys[split], pivot
        if split == target:
            return
        low, high = (split + one, high) if split < target else (low, split - one)


@helper
def sort_keys(keys: np.ndarray, count: int) -> None:
    """Shell sort: the lists are short, and numba's own sort allocates."""
    gap = count
    while gap > 1:
        gap = gap // 3 | 1
        for end in range(gap, count):
            key, at = keys[end], end
            while at >= gap and keys[at - gap] > key:
                keys[at] = keys[at - gap]
                at -= gap
            keys[at] = key
