"""A convolution as a list of terms: this tap takes that input pixel to that output pixel.

Its output and both of its gradients are sums over those terms, grouped in three ways. Taps that meet padding
make no term, and on a map of 2 x 2 pixels they are the greater part.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import ndarray

# Sum i has the terms from starts[i] to starts[i + 1]. A term is a left factor times a right one,
# which is named by its place among those that are used at all.
Sums = tuple[ndarray, ndarray, ndarray, ndarray]  # starts, lefts, rights, used


class Terms(NamedTuple):
    size: tuple[int, ...]  # of the output map
    by_output: Sums  # of input pixels times taps
    by_input: Sums  # of output pixels times taps
    by_tap: Sums  # of output pixels times input pixels


@lru_cache(maxsize=256)
def terms_of(size: tuple[int, int], *geometry: tuple[int, int]) -> Terms:
    """`geometry` is the kernel's size, the stride, the padding and the dilation."""
    places = [
        np.arange(kernel)[:, None] * dilation
        + np.arange(-padding, length + padding - dilation * (kernel - 1), stride)
        for length, kernel, stride, padding, dilation in zip(size, *geometry, strict=True)
    ]
    rows, columns = places[0][:, None, :, None], places[1][None, :, None, :]
    inside = (rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1])
    by_tap = inside.reshape(len(places[0]) * len(places[1]), -1)
    (taps, outputs), inputs = by_tap.nonzero(), (rows * size[1] + columns)[inside]

    def sums(keys: ndarray, count: int, left: ndarray, right: ndarray) -> Sums:
        order = keys.argsort(kind="stable")
        used, places = np.unique(right[order], return_inverse=True)
        return keys[order].searchsorted(np.arange(count + 1)), left[order], places, used

    return Terms(
        inside.shape[2:],
        sums(outputs, by_tap.shape[1], inputs, taps),
        sums(inputs, size[0] * size[1], outputs, taps),
        sums(taps, len(by_tap), outputs, inputs),
    )


ONE_PIXEL = terms_of((1, 1), (1, 1), (1, 1), (0, 0), (1, 1))  # a linear layer
