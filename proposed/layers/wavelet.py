"""One level of the discrete wavelet transform and its inverse, as PyWavelets' "periodization" mode."""

from collections.abc import Iterable, Sequence

import numpy as np
import pywt
import torch
from torch import Tensor

from bearingbench.nn import fusion


class Wavelet:
    """Transforms (batch, length, channels) along the length. An odd length repeats its last step."""

    def __init__(self, name: str) -> None:
        # dmey only approximates a wavelet, and does not reconstruct its input.
        if name not in pywt.wavelist(kind="discrete") or name == "dmey":
            raise ValueError(
                f"wavelet must name a PyWavelets wavelet such as db1, db2 or sym4, not {name!r}."
            )
        dec_lo, dec_hi, rec_lo, rec_hi = pywt.Wavelet(name).filter_bank
        half = len(dec_lo) // 2
        # The signal counts as two inputs or outputs: its even and its odd steps.
        self.analysis = _Bank(
            (-((half - k) // 2), band, (half - k) % 2, weight)
            for band, taps in enumerate((dec_lo, dec_hi))
            for k, weight in enumerate(taps)
        )
        self.synthesis = _Bank(
            ((k + 1 - half) // 2, (k + 1 - half) % 2, band, weight)
            for band, taps in enumerate((rec_lo, rec_hi))
            for k, weight in enumerate(taps)
        )

    def split(self, x: Tensor) -> Sequence[Tensor]:
        """The low band and the high band, each half as long."""
        if x.shape[1] % 2:
            x = torch.cat([x, x[:, -1:]], 1)
        steps = x.unflatten(1, (-1, 2)).unbind(2)
        return self.analysis.fused(*steps).unbind(2) if _suits_kernel(x) else self.analysis.plain(*steps)

    def merge(self, low: Tensor, high: Tensor, length: int) -> Tensor:
        if _suits_kernel(high):
            x = self.synthesis.fused(low, high).flatten(1, 2)
        else:
            x = torch.stack(self.synthesis.plain(low, high), 2).flatten(1, 2)
        return x[:, :length] if length % 2 else x


def _suits_kernel(x: Tensor) -> bool:
    is_autocast = x.dtype is torch.bfloat16 and torch.is_autocast_enabled("cpu")
    return (x.dtype is torch.float32 or is_autocast) and x.is_cpu and not fusion.plain


class _Bank:
    """Two inputs to two outputs, all (batch, length, channels), by terms (delay, output, input, weight)."""

    def __init__(self, terms: Iterable[tuple[int, int, int, float]]) -> None:
        matrices: dict[int, np.ndarray] = {}
        for delay, target, source, weight in terms:
            matrices.setdefault(delay, np.zeros((2, 2)))[target, source] = weight
        self.delays, self.weights = np.array(list(matrices)), np.array(list(matrices.values()))

    def fused(self, first: Tensor, second: Tensor) -> Tensor:
        """The outputs, stacked on a third axis."""
        from bearingbench.proposed.kernels.wavelet import filter_bank

        return filter_bank(first, second, self.delays, self.weights)

    def plain(self, first: Tensor, second: Tensor) -> list[Tensor]:
        delayed = [x.roll(d, 1) if d else x for d in self.delays.tolist() for x in (first, second)]
        outputs = []
        for weights in self.weights.swapaxes(0, 1).reshape(2, -1).tolist():
            (x, weight), *rest = (term for term in zip(delayed, weights, strict=True) if term[1])
            output = x * weight
            for x, weight in rest:
                output = torch.add(output, x, alpha=weight)
            outputs.append(output)
        return outputs
