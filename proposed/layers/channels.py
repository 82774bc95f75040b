"""The front end of both papers: a signal beside its moving mean and its moving median."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.nn import fusion

CHANNELS = ("raw", "mean", "median")


class FilteredChannels(nn.Module):
    """(batch, c, n) to (batch, c * len(channels), n): all c of the first kind, then all of the next.

    Filters are centred and zero padded. An even one reaches a sample further back than ahead, and its
    median is the mean of the middle two.
    """

    def __init__(self, size: int, channels: Sequence[str] = CHANNELS) -> None:
        super().__init__()
        names = [channels] if isinstance(channels, str) else channels
        if not isinstance(names, Sequence) or not names or any(name not in CHANNELS for name in names):
            raise ValueError(f"channels must be one or more of {', '.join(CHANNELS)}, not {channels!r}.")
        self.size, self.channels = size, tuple(names)
        self.middle = sorted({(size - 1) // 2, size // 2})
        self.kinds = np.array([CHANNELS.index(name) for name in names])
        self.network = np.array(_selection_network(size, self.middle), int).reshape(-1, 2)

    def forward(self, x: Tensor) -> Tensor:
        if fusion.use_numba(x) and not x.requires_grad:
            from bearingbench.proposed.kernels.channels import filtered_channels

            return filtered_channels(x, self.size, self.kinds, self.network)
        padded = F.pad(x, (self.size // 2, (self.size - 1) // 2))
        filters = {"raw": lambda _: x, "mean": self._mean, "median": self._median}
        return torch.cat([filters[name](padded) for name in self.channels], 1)

    def _mean(self, padded: Tensor) -> Tensor:
        return F.avg_pool1d(padded, self.size, 1)

    def _median(self, padded: Tensor) -> Tensor:
        if padded.is_cuda and not fusion.plain:  # one launch instead of dozens
            ranked = list(padded.unfold(-1, self.size, 1).sort().values.unbind(-1))
        else:  # minima and maxima vectorise, and ONNX has no median
            length = padded.shape[-1] - self.size + 1
            ranked = [padded[..., i : i + length] for i in range(self.size)]
            for i, j in self.network.tolist():
                ranked[i], ranked[j] = (
                    torch.minimum(ranked[i], ranked[j]),
                    torch.maximum(ranked[i], ranked[j]),
                )
        first, last = self.middle[0], self.middle[-1]
        return ranked[first] if first == last else (ranked[first] + ranked[last]) / 2


def _selection_network(size: int, ranks: Sequence[int]) -> list[tuple[int, int]]:
    """The exchanges of Batcher's odd-even merge sort that decide which values land at `ranks`."""
    exchanges = []
    for run in (2**i for i in range((size - 1).bit_length())):
        for gap in (run >> i for i in range(run.bit_length())):
            for start in range(gap % run, size - gap, 2 * gap):
                pairs = ((i, i + gap) for i in range(start, min(start + gap, size - gap)))
                exchanges += [(i, j) for i, j in pairs if i // (2 * run) == j // (2 * run)]
    needed, kept = set(ranks), []
    for pair in reversed(exchanges):
        if needed.intersection(pair):
            needed.update(pair)
            kept.append(pair)
    return kept[::-1]
