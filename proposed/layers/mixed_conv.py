"""Parallel dilated convolutions of one size, summed with weights that differ from window to window."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.nn import fusion


class MixedConv(nn.Module):
    """(batch, c_in, n) and gates to (batch, c_out, ceil(n / stride)). `size` is odd.

    Gates are (batch, branches, c_out), or (batch, branches, 1) for one weight a branch.
    The fused forms merge each window's branches into one kernel, and keep channels last in memory.
    """

    placement: Tensor

    def __init__(self, c_in: int, c_out: int, size: int, dilations: tuple[int, ...], stride: int = 1) -> None:
        super().__init__()
        self.dilations, self.stride, self.reach = dilations, stride, max(dilations) * (size // 2)
        bound = (c_in * size) ** -0.5  # as nn.Conv1d starts
        self.weight = nn.Parameter(torch.empty(len(dilations), size, c_in, c_out).uniform_(-bound, bound))
        # placement[tap, branch, k] is 1 where that tap of the merged kernel takes the branch's k-th weight.
        offsets = torch.tensor(dilations)[:, None] * (torch.arange(size) - size // 2)
        taps = torch.arange(-self.reach, self.reach + 1)[:, None, None]
        self.register_buffer("placement", (taps == offsets).float(), persistent=False)

    def forward(self, x: Tensor, gates: Tensor | None = None) -> Tensor:
        """Without gates, the branches are summed as they are."""
        if fusion.plain:
            return self._separately(x, gates)
        weight = self.weight
        shape = x.shape[0], len(self.dilations), weight.shape[3]
        gates = weight.new_ones(shape) if gates is None else gates.expand(shape)
        if fusion.use_numba(weight):
            from bearingbench.proposed.kernels.mixed_conv import mixed_conv

            return mixed_conv(x.mT, gates, weight, self.dilations, self.stride).mT
        return self._merged(x, gates)

    def _separately(self, x: Tensor, gates: Tensor | None) -> Tensor:
        branches = [
            F.conv1d(x, kernel, None, self.stride, dilation * (self.weight.shape[1] // 2), dilation)
            for kernel, dilation in zip(self.weight.permute(0, 3, 2, 1).unbind(), self.dilations, strict=True)
        ]
        if gates is not None:
            branches = [gates[:, i, :, None] * branch for i, branch in enumerate(branches)]
        return sum(branches[1:], branches[0])

    def _merged(self, x: Tensor, gates: Tensor) -> Tensor:
        """Three matrix products, which suits a GPU."""
        branches = torch.einsum("tbk,bkio->btio", self.placement, self.weight).flatten(1, 2)
        kernels = torch.einsum("wbo,bro->wro", gates, branches)
        spans = F.pad(x.mT, (0, 0, self.reach, self.reach)).unfold(1, len(self.placement), self.stride)
        return torch.bmm(spans.mT.flatten(2), kernels).mT
