"""One level of the discrete wavelet transform and its inverse, as PyWavelets' "periodization" mode."""

import pywt
import torch
from torch import Tensor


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
        # Each output is a sum of terms (input, delay, weight); the signal counts as its even and odd steps.
        self.analysis = [
            [((half - k) % 2, -((half - k) // 2), weight) for k, weight in enumerate(taps)]
            for taps in (dec_lo, dec_hi)
        ]
        self.synthesis = [
            [
                (band, (k + 1 - half) // 2, weight)
                for band, taps in enumerate((rec_lo, rec_hi))
                for k, weight in enumerate(taps)
                if (k + 1 - half) % 2 == phase
            ]
            for phase in (0, 1)
        ]

    def split(self, x: Tensor) -> list[Tensor]:
        """The low band and the high band, each half as long."""
        if x.shape[1] % 2:
            x = torch.cat([x, x[:, -1:]], 1)
        return _filter(x.unflatten(1, (-1, 2)).unbind(2), self.analysis)

    def merge(self, low: Tensor, high: Tensor, length: int) -> Tensor:
        x = torch.stack(_filter((low, high), self.synthesis), 2).flatten(1, 2)
        return x[:, :length] if length % 2 else x


def _filter(inputs: tuple[Tensor, ...], outputs: list[list[tuple[int, int, float]]]) -> list[Tensor]:
    results = []
    for terms in outputs:
        (first, weight), *rest = (
            (inputs[i].roll(delay, 1) if delay else inputs[i], w) for i, delay, w in terms
        )
        result = first * weight
        for x, weight in rest:
            result = torch.add(result, x, alpha=weight)
        results.append(result)
    return results
