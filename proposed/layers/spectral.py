"""SpecNet's front end, which has no weights.

Everything is laid out as (batch, channels × bands, values). Frequencies are shares of the sampling rate.
Powers are scaled so that white noise of unit variance gives one, which is also the mean over any
standardised window: a value well above one is signal, whatever the rig or the SNR.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bearingbench.nn.linear import linear

BANDS, HOP = 32, 16
FRAME = 2 * BANDS

# A level is sqrt(power + knee). It follows power below the knee, as the best detector of a weak
# signal does, and amplitude above it, so that one loud line or impact does not drown the rest.
SPECTRUM_KNEE, BAND_KNEE, MODULATION_KNEE = 3.0, 2.0, 0.1


def frequencies(samples: int) -> int:
    """Bins of a one-sided spectrum padded to a power of two, where ONNX Runtime is fast and exact."""
    return 2 ** (math.ceil(math.log2(samples)) - 1)


def _spectrum_levels(signals: Tensor, bins: int, knee: float) -> Tensor:
    """The levels of a periodogram, less their mean."""
    length = signals.shape[-1]
    signals = signals.float() if length == 2 * bins else F.pad(signals.float(), (0, 2 * bins - length))
    parts = torch.view_as_real(torch.fft.rfft(signals))
    real, imaginary = (parts * parts)[..., :bins, :].unbind(-1)
    # From zero, or the mean's rounding would be all that a flat window shows.
    levels = (real + imaginary).mul_(1 / length).add_(knee).sqrt_() - math.sqrt(knee)
    return levels - levels.mean((1, 2), keepdim=True)


def fine_spectrum(windows: Tensor) -> Tensor:
    """(batch, channels, frequency), at twice the usual density so that no line falls between two bins."""
    return _spectrum_levels(windows, 2 * frequencies(windows.shape[-1]), SPECTRUM_KNEE)


def modulation_spectrum(levels: Tensor) -> Tensor:
    """How strongly each band's level rises and falls at each rate."""
    return _spectrum_levels(levels, frequencies(levels.shape[-1]), MODULATION_KNEE)


class BandLevels(nn.Module):
    """The level in equal bands every `HOP` samples, over that of white noise."""

    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        time = torch.arange(FRAME)[:, None] - (FRAME - 1) / 2
        taper = F.normalize(torch.cos(math.pi * time / FRAME), dim=0)
        phase = math.pi * time * (torch.arange(BANDS) + 0.5) / BANDS
        self.register_buffer("filters", taper * torch.cat([phase.cos(), phase.sin()], 1), persistent=False)

    def forward(self, windows: Tensor) -> Tensor:
        margin = (FRAME - HOP) // 2
        frames = F.pad(windows, (margin, margin)).unfold(-1, FRAME, HOP)
        parts = linear(frames.contiguous(), self.filters.T)  # a view would take a product for each window
        real, imaginary = (parts * parts).chunk(2, -1)
        levels = (real + imaginary).add_(BAND_KNEE).sqrt_() - math.sqrt(1 + BAND_KNEE)
        return levels.transpose(2, 3).flatten(1, 2)


class RandomStretch(nn.Module):
    """In training, stretches the last axis of a `share` of the batch by a factor of up to exp(±limit)."""

    def __init__(self, limit: float, share: float) -> None:
        super().__init__()
        self.limit, self.share = limit, share

    def forward(self, levels: Tensor) -> Tensor:
        if not (self.training and self.share):
            return levels
        batch, _, length = levels.shape
        chosen, amount = torch.rand(2, batch, 1, 1, device=levels.device)
        step = torch.exp(self.limit * (2 * amount - 1) * (chosen < self.share))
        positions = step * torch.arange(length, device=levels.device)
        index = positions.long().expand_as(levels)
        ring = torch.cat([levels] * (int(math.exp(self.limit)) + 1), 2)  # past its end, it starts again
        before, after = ring.gather(2, index), ring[..., 1:].gather(2, index)
        return before.lerp(after, positions.frac().to(levels.dtype))


class BandDropout(nn.Module):
    """In training, a `share` of the batch loses each band with probability `rate`."""

    def __init__(self, rate: float, share: float) -> None:
        super().__init__()
        self.rate, self.share = rate, share

    def forward(self, levels: Tensor) -> Tensor:
        if not (self.training and self.share):
            return levels
        batch, bands, _ = levels.shape
        rates = self.rate * (torch.rand(batch, 1, 1, device=levels.device) < self.share)
        kept = torch.rand(batch, bands, 1, device=levels.device) >= rates
        return levels * (kept / (1 - rates))
