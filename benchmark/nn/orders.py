"""Envelope spectra of a window's frequency bands, and where a bearing's faults show in them.

Every transform has a power-of-two length: at other lengths ONNX Runtime's is only right to two digits.
"""

import math
import re
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

FAULTS = ("outer", "inner", "ball")
CONDITIONS = ("healthy", *FAULTS)
CONDITION_WORDS = {
    "healthy": "healthy|normal|good|ok|baseline",
    "outer": "outer|or|bpfo",
    "inner": "inner|ir|bpfi",
    "ball": "ball|roller|rolling|bsf",
}
SPARE_WORDS = "bearing|race|way|ring|element|fault|defect|damage"  # in a class's name, they change nothing
SHORTEST_SECONDS, SHORTEST_WINDOW = 0.5, 256
NARROWEST_BAND_HZ = 750.0  # to the nearest octave
BANDS_PER_WIDTH = 8  # from the bottom up, so a high sample rate adds few bands
TAPER_SHARE = 0.1  # of the window, at either end
FLOOR_BLOCK_HZ, FLOOR_BLOCKS = 24.0, 5  # a floor is a running level over this many blocks
DYNAMIC_RANGE = 1e-5  # power further under the spectrum's mean is leakage and rounding, and is not raised
LINE_LIMIT = 9.0  # a discrete line is cut down to this many times the power of its floor
TINY = 1e-12


def _condition_index(name: str) -> int:
    letters = re.sub(r"[\W\d_]", "", name.lower())
    for index, condition in enumerate(CONDITIONS):
        if re.fullmatch(f"({SPARE_WORDS})*({CONDITION_WORDS[condition]})({SPARE_WORDS})*", letters):
            return index
    raise ValueError(
        f"fault orders tell apart only the classes {', '.join(CONDITIONS)}, and {name!r} is none of them. "
        "Rename that class, or leave it out."
    )


def condition_indices(class_names: Sequence[str]) -> list[int]:
    """Each class's place in CONDITIONS, by the meaning of its name: `Normal`, `inner race`, `ball-007`."""
    indices = [_condition_index(name) for name in class_names]
    for name, index in zip(class_names, indices, strict=True):
        if (twin := class_names[indices.index(index)]) != name:
            raise ValueError(f"the classes {twin!r} and {name!r} show at the same orders. Merge them.")
    if len(indices) < 2:
        raise ValueError(f"at least two classes are needed, not {len(indices)}.")
    return indices


def fault_orders(orders: Tensor) -> Tensor:
    """The impacts a turn of each of FAULTS, from BPFO, BPFI, BSF and FTF. A ball strikes both races."""
    return torch.stack([orders[:, 0], orders[:, 1], 2 * orders[:, 2]], 1)


def _power(values: Tensor) -> Tensor:
    squares = torch.view_as_real(values).square()
    return squares[..., 0] + squares[..., 1]


def _running_floor(power: Tensor, block: int, least: Tensor | float) -> Tensor:
    """The level between the lines in each block of (batch, rows, bins). ONNX lacks a median."""

    def smooth(levels: Tensor) -> Tensor:
        return functional.avg_pool1d(levels, FLOOR_BLOCKS, 1, FLOOR_BLOCKS // 2, count_include_pad=False)

    blocks = (power + least).unflatten(2, (-1, block))
    floor = smooth(blocks.log().mean(3)).exp()
    return smooth(torch.minimum(blocks, 4 * floor[..., None]).mean(3))


def _between_blocks(levels: Tensor, block: int) -> Tensor:
    """Straight lines through the middles of the blocks, as `interpolate` gives them more slowly."""
    rises = functional.pad(levels[..., 1:] - levels[..., :-1], (1, 1))[..., None]
    place = (torch.arange(block, dtype=levels.dtype, device=levels.device) + 0.5) / block - 0.5
    lines = (rises[:, :, :-1] * place.clamp(max=0)).addcmul_(rises[:, :, 1:], place.clamp(min=0))
    return lines.add_(levels[..., None]).flatten(2)


def read_lines(spectra: Tensor, hertz: Tensor, bin_hz: float) -> Tensor:
    """Spectra (batch, rows, bins) at hertz (batch, ...), as (batch, rows, ...). It is 0 off the axis."""
    position = (hertz.flatten(1)[:, None] / bin_hz).nan_to_num(-1.0)
    inside = position.clamp(0, spectra.shape[2] - 2)
    below = inside.floor()
    index = below.long().expand(-1, spectra.shape[1], -1)
    values = torch.lerp(spectra.gather(2, index), spectra[..., 1:].gather(2, index), inside - below)
    return (values * (position == inside)).unflatten(2, hertz.shape[1:])


class Spectra(NamedTuple):
    """A level is log(1 + power / floor): about 0.7 in noise, and over 3 at a clear line."""

    envelope_levels: Tensor  # (batch, bands, bins), `envelope_bin_hz` apart
    envelope_floor: Tensor  # the same shape, as the square of half the depth of modulation
    levels: Tensor  # (batch, 1, bins) of the window's own spectrum, `bin_hz` apart
    shares: Tensor  # the same shape: each bin's share of the window's power
    tonality: Tensor  # (batch, bands): the share of a band's flattened power that is in discrete lines
    headroom: Tensor  # (batch, bands): the log of a band's floor over that of the quietest band


class EnvelopeSpectra(nn.Module):
    """Flattens a window's spectrum, cuts its lines down, and gives each band's squared envelope spectrum.

    The bands are the whole spectrum, its halves, its quarters and so on; `bands_hz` lists their edges.
    The envelopes of several channels are added.
    """

    taper: Tensor
    envelope_taper: Tensor

    def __init__(self, window: int, sample_rate: float) -> None:
        super().__init__()
        if not 0 < sample_rate < math.inf:
            raise ValueError(f"sample_rate must be a positive number of hertz, not {sample_rate!r}.")
        shortest = max(math.floor(SHORTEST_SECONDS * sample_rate), SHORTEST_WINDOW)
        if window < shortest:
            raise ValueError(
                f"window must be at least {shortest} samples ({shortest / sample_rate:.2g} s) "
                f"to resolve fault orders, not {window}. One second is usual."
            )
        self.seconds = window / sample_rate
        self.length = 2 ** math.ceil(math.log2(window))
        self.bin_hz = sample_rate / self.length
        self.envelope_bin_hz = self.bin_hz / 2
        bins = self.length // 2
        halvings = max(0, round(math.log2(sample_rate / 2 / NARROWEST_BAND_HZ)))
        self.envelope_length = 4 * (bins >> halvings)
        self.block = min(2 ** max(2, round(math.log2(FLOOR_BLOCK_HZ / self.bin_hz))), bins // 8)

        self.layout: list[tuple[int, int, int]] = []  # width, hop and count of each set of bands
        for halving in range(halvings + 1):
            width = bins >> halving
            hop = width // 2 if 2**halving < BANDS_PER_WIDTH else width
            self.layout.append((width, hop, min((bins - width) // hop + 1, BANDS_PER_WIDTH)))
        self.bands_hz = [
            (index * hop * self.bin_hz, (index * hop + width) * self.bin_hz)
            for width, hop, count in self.layout
            for index in range(count)
        ]

        def taper(points: int) -> Tensor:
            time = (torch.arange(points) + 0.5) / points * self.length / window
            return (torch.minimum(time, 1 - time) / TAPER_SHARE).clamp(0, 1).mul(math.pi / 2).sin().square()

        self.register_buffer("taper", taper(self.length)[:window].clone(), persistent=False)
        self.register_buffer("envelope_taper", taper(self.envelope_length), persistent=False)

    def forward(self, windows: Tensor) -> Spectra:
        centred = windows - windows.mean(2, keepdim=True)
        tapered = centred / (centred.abs().amax(2, keepdim=True) + TINY) * self.taper
        spectrum = torch.fft.rfft(functional.pad(tapered, (0, self.length - tapered.shape[2])))
        power = _power(spectrum)[..., :-1]
        floor = _running_floor(power, self.block, TINY) + DYNAMIC_RANGE * power.mean(2, keepdim=True)
        floor = _between_blocks(floor, self.block)
        gain = torch.maximum(floor, power / LINE_LIMIT).rsqrt()
        flat = torch.view_as_real(spectrum)[:, :, :-1] * gain[..., None]

        envelopes = torch.cat([self._envelopes(flat, *bands) for bands in self.layout], 1)
        # Relative to its mean, so that a line's height is its depth of modulation.
        steady = self.envelope_taper.square()
        mean = envelopes.sum(2, keepdim=True) / steady.sum()
        swings = torch.addcmul(envelopes, -mean, steady).div_(mean + TINY)
        swings *= self.envelope_taper / steady.sum()
        depths = _power(torch.fft.rfft(functional.pad(swings, (0, self.envelope_length))))[..., :-1]
        # Above its width a band's envelope holds only rounding, which must not set a floor or be raised.
        envelope_floor = _running_floor(depths, 2 * self.block, 1e-4 * depths.mean(2, keepdim=True) + TINY)
        envelope_floor = envelope_floor + 0.1 * envelope_floor.mean(2, keepdim=True)
        envelope_floor = _between_blocks(envelope_floor, 2 * self.block)

        ratios = power / floor
        cut = ratios.clamp(max=LINE_LIMIT)
        in_lines = self._band_means(cut * (cut / LINE_LIMIT).square())
        loudness = self._band_means(floor).log()
        return Spectra(
            envelope_levels=(depths / envelope_floor).add_(1).log_(),
            envelope_floor=envelope_floor,
            levels=(ratios + 1).mean(1, keepdim=True).log(),
            shares=(power / (power.sum(2, keepdim=True) + TINY)).mean(1, keepdim=True),
            tonality=in_lines / (self._band_means(cut) + TINY),
            headroom=loudness - loudness.amin(1, keepdim=True),
        )

    def _band_means(self, values: Tensor) -> Tensor:
        """(batch, channels, bins) averaged over the channels and each band, as (batch, bands)."""
        step = self.layout[-1][1]  # every band starts and ends at a multiple of this
        values = values.unflatten(2, (-1, step)).mean(3).mean(1, keepdim=True)
        means = [
            functional.avg_pool1d(values, width // step, hop // step)[:, 0, :count]
            for width, hop, count in self.layout
        ]
        return torch.cat(means, 1)

    def _envelopes(self, flat: Tensor, width: int, hop: int, count: int) -> Tensor:
        """The squared envelopes of one set of bands, as (batch, count, envelope_length)."""
        bands = torch.stack([flat[:, :, index * hop : index * hop + width] for index in range(count)], 2)
        points = max(width, self.envelope_length)
        padded = torch.view_as_complex(functional.pad(bands, (0, 0, 0, points - width)))
        squared = reduce(torch.add, _power(torch.fft.ifft(padded, norm="ortho")).unbind(1))
        run = points // self.envelope_length
        return reduce(torch.add, squared.unflatten(2, (-1, run)).unbind(3)) / run if run > 1 else squared
