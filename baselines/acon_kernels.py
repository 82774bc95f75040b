"""The passes of batch norm, Meta-ACON and pooling over (batch, length, channels), as numba kernels."""

from numpy import ndarray

from bearingbench.nn.launch import Kernel, share
from bearingbench.nn.simd import LANES, fill, if_less, load, sigmoid, store


@Kernel
def moments(x: ndarray, means: ndarray, variances: ndarray, parts: int, part: int) -> None:
    batch, length, channels = x.shape
    for b in share(batch, parts, part):
        for c in range(0, channels, LANES):
            origin = load(x, (b, length // 2, c))  # any value of the signal keeps the squares from cancelling
            sums = squares = fill(0)
            for t in range(length):
                offset = load(x, (b, t, c)) - origin
                sums += offset
                squares += offset * offset
            store(means, (b, c), origin + sums / length)
            store(variances, (b, c), (squares - sums * sums / length) / length)


@Kernel
def add_line(x: ndarray, slopes: ndarray, offsets: ndarray, total: ndarray, parts: int, part: int) -> None:
    """total += slope × x + offset."""
    batch, length, channels = x.shape
    for b in share(batch, parts, part):
        for c in range(0, channels, LANES):
            slope, offset, start = load(slopes, (c,)), load(offsets, (b, c)), load(total, (b, 0, c))
            for t in range(length):
                result = start + (slope * load(x, (b, t, c)) + offset)
                start = load(total, (b, min(t + 1, length - 1), c))  # after the store, it would wait for that
                store(total, (b, t, c), result)


@Kernel
def activate(
    x: ndarray, scales: ndarray, shifts: ndarray, p1: ndarray, p2: ndarray, betas: ndarray, pooled: bool,
    y: ndarray, rises: ndarray, parts: int, part: int,
) -> None:  # fmt: skip
    """Meta-ACON of scale × x + shift. Pooling keeps the larger of each two, and `rises` tells which."""
    batch, length, channels = y.shape
    for b in share(batch, parts, part):
        for c in range(0, channels, LANES):
            scale, shift, base = load(scales, (c,)), load(shifts, (c,)), load(p2, (c,))
            gap = load(p1, (c,)) - base
            slope = load(betas, (b, c)) * gap
            for t in range(length):
                z = load(x, (b, 2 * t if pooled else t, c)) * scale + shift
                out = z * (base + gap * sigmoid(slope * z))
                if pooled:
                    z = load(x, (b, 2 * t + 1, c)) * scale + shift
                    second = z * (base + gap * sigmoid(slope * z))
                    store(rises, (b, t, c), second - out)
                    out = if_less(out, second, second, out)
                store(y, (b, t, c), out)


@Kernel
def differentiate(
    x: ndarray, scales: ndarray, shifts: ndarray, p1: ndarray, p2: ndarray, betas: ndarray, rises: ndarray,
    pooled: bool, d_y: ndarray, d_x: ndarray, d_vectors: ndarray, d_betas: ndarray, parts: int, part: int,
) -> None:  # fmt: skip
    """The gradients of `activate`. `d_vectors` has each window's share of the scales', shifts', p1 and p2."""
    batch, length, channels = d_y.shape
    for b in share(batch, parts, part):
        for c in range(0, channels, LANES):
            scale, shift, base = load(scales, (c,)), load(shifts, (c,)), load(p2, (c,))
            gap, beta = load(p1, (c,)) - base, load(betas, (b, c))
            slope = beta * gap
            d_scale = d_shift = d_gap = d_base = d_slope = rise = fill(0)
            store(d_x, (b, x.shape[1] - 1, c), fill(0))  # pooling leaves an odd last position out
            for t in range(length):
                if pooled:
                    rise = load(rises, (b, t, c))
                    value = if_less(0, rise, load(x, (b, 2 * t + 1, c)), load(x, (b, 2 * t, c)))
                else:
                    value = load(x, (b, t, c))
                z, d_out = value * scale + shift, load(d_y, (b, t, c))
                switch, d_factor = sigmoid(slope * z), d_out * z
                d_argument = d_factor * gap * switch * (1 - switch)
                d_z = d_out * (base + gap * switch) + d_argument * slope
                d_scale += d_z * value
                d_shift += d_z
                d_gap += d_factor * switch
                d_base += d_factor
                d_slope += d_argument * z
                if pooled:
                    store(d_x, (b, 2 * t, c), if_less(0, rise, 0, d_z * scale))
                    store(d_x, (b, 2 * t + 1, c), if_less(0, rise, d_z * scale, 0))
                else:
                    store(d_x, (b, t, c), d_z * scale)
            d_gap += d_slope * beta
            store(d_betas, (b, c), d_slope * gap)
            for row, total in enumerate((d_scale, d_shift, d_gap, d_base - d_gap)):
                store(d_vectors, (b, row, c), total)
