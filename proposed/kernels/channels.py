"""A signal's moving mean and median as a numba kernel, vectorised along time. It has no gradient."""

from numpy import ndarray
from torch import Tensor

from bearingbench.nn.launch import Kernel, floats, parts_for, share
from bearingbench.nn.simd import LANES, fill, if_less, load, store


@Kernel
def _filter(
    x: ndarray, size: int, kinds: ndarray, exchanges: ndarray, y: ndarray, scratch: ndarray,
    parts: int, part: int,
) -> None:  # fmt: skip
    batch, channels, length = x.shape
    ranked, padded = scratch[part, : size * LANES], scratch[part, size * LANES :]
    for t in range(len(padded)):
        padded[t] = 0
    for job in share(batch * channels, parts, part):
        b, c = divmod(job, channels)
        for t in range(0, length, LANES):
            store(padded, (size // 2 + t,), load(x, (b, c, t)))
        for t in range(0, length, LANES):
            summed = fill(0)
            for i in range(size):
                store(ranked, i, load(padded, (t + i,)))
                summed += load(ranked, i)
            for k in range(len(exchanges)):
                i, j = exchanges[k, 0], exchanges[k, 1]
                first, second = load(ranked, i), load(ranked, j)
                store(ranked, i, if_less(first, second, first, second))
                store(ranked, j, if_less(first, second, second, first))
            # The last term keeps a NaN, which an exchange could move aside.
            median = (load(ranked, (size - 1) // 2) + load(ranked, size // 2)) * 0.5 + 0 * summed
            filtered = load(x, (b, c, t)), summed / size, median
            for k in range(len(kinds)):
                store(y, (b, k * channels + c, t), filtered[kinds[k]])


def filtered_channels(x: Tensor, size: int, kinds: ndarray, exchanges: ndarray) -> Tensor:
    """`kinds` index (raw, mean, median), and `exchanges` sort `size` values around their middle."""
    batch, channels, length = x.shape
    y, parts = floats(batch, len(kinds) * channels, length), parts_for(batch)
    _filter(x, size, kinds, exchanges, y, floats(parts, size * LANES + length + size), parts)
    return y
