"""A mixture of linear experts with a top-K gate (Lai et al., equations 8 to 11)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.proposed import forms


class MixtureOfExperts(nn.Module):
    """(..., size) in and out. Each vector chooses its own experts, whose weights are not renormalised."""

    def __init__(self, size: int, experts: int, top_k: int) -> None:
        super().__init__()
        self.count, self.top_k = experts, top_k
        self.experts = nn.Linear(size, experts * size)  # one after another
        self.gate = nn.Linear(size, experts) if experts > 1 else None

    def forward(self, x: Tensor) -> Tensor:
        if self.gate is None:
            return self.experts(x)
        return self._plain(x, self.gate) if forms.active.plain else self._together(x, self.gate)

    def _plain(self, x: Tensor, gate: nn.Linear) -> Tensor:
        shares = gate(x).softmax(-1)
        shares = shares * (shares >= shares.topk(self.top_k).values[..., -1:])
        weights, biases = self.experts.weight.chunk(self.count), self.experts.bias.chunk(self.count)
        outputs = [shares[..., i, None] * F.linear(x, weights[i], biases[i]) for i in range(self.count)]
        return sum(outputs[1:], outputs[0])

    def _together(self, x: Tensor, gate: nn.Linear) -> Tensor:
        """All experts in one product, with the vectors as columns: there are many, and they are short."""
        columns = x.flatten(0, -2).T
        shares = torch.addmm(gate.bias[:, None], gate.weight, columns).softmax(0)
        shares = shares * ((shares[:, None] > shares).sum(0) < self.top_k)
        outputs = torch.addmm(self.experts.bias[:, None], self.experts.weight, columns)
        return (outputs.unflatten(0, (self.count, -1)) * shares[:, None]).sum(0).T.reshape(x.shape)
