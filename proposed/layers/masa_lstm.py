"""The two halves of Lai et al.'s MASA-LSTM. Both take (batch, steps, width)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.proposed.layers.mamba import Mamba


class ResidualBlock(nn.Module):
    """Equation 19 along the steps, added to its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Linear(3 * width, width, bias=False)  # over the previous, the same and the next step
        self.norm = nn.GroupNorm(width, width)  # a group per channel is instance normalisation
        nn.init.constant_(self.norm.weight, 0.1)  # five values give a noisy variance: start near identity

    def forward(self, x: Tensor) -> Tensor:
        padded = F.pad(x, (0, 0, 1, 1))
        mixed = self.conv(torch.cat([padded[:, :-2], x, padded[:, 2:]], -1))
        return x + F.gelu(self.norm(mixed.transpose(1, 2))).transpose(1, 2)


class ExternalMamba(nn.Module):
    """Equations 19 to 24. `skips` adds the two ways round the state that Mamba's own architecture has."""

    def __init__(self, width: int, state: int, skips: bool) -> None:
        super().__init__()
        self.skips = skips
        self.blocks = nn.Sequential(ResidualBlock(width), ResidualBlock(width))
        self.norm = nn.LayerNorm(width)
        self.mamba = Mamba(width, state, conv=4, expand=2)
        if not skips:  # equation 23 has no term D u
            del self.mamba.D
            self.mamba.register_buffer("D", torch.zeros(2 * width), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.blocks(x)
        y = self.mamba(self.norm(x))
        return x + y if self.skips else y


class StateAttention(nn.Module):
    """Equations 33 to 37: the newest hidden state attends over the states so far."""

    def __init__(self, hidden: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        inner = heads * math.ceil(hidden / heads)
        self.project = nn.Linear(hidden, 3 * inner, bias=False)
        self.output = nn.Linear(inner, hidden, bias=False)
        self.norm = nn.LayerNorm(hidden)

    def forward(self, state: Tensor, keys: list[Tensor], values: list[Tensor]) -> Tensor:
        """Adds this state's key and value to those of the earlier ones."""
        query, key, value = self.project(state).unflatten(1, (3, self.heads, 1, -1)).unbind(1)
        keys.append(key)
        values.append(value)
        attended = F.scaled_dot_product_attention(query, torch.cat(keys, 2), torch.cat(values, 2))
        return self.norm(state + self.output(attended.flatten(1)))


class AdaptiveLSTM(nn.Module):
    """Equations 25 to 37; returns the last hidden state. With its three parts off it is a plain LSTM."""

    def __init__(
        self, width: int, hidden: int, heads: int, state_fusion: bool, adaptive: bool, attention: bool
    ) -> None:
        super().__init__()
        self.from_input = nn.Linear(width, 4 * hidden)  # input, forget and output gates, then the candidate
        self.from_state = nn.Linear(hidden, 4 * hidden, bias=False)
        self.fusion = nn.Linear(2 * hidden, hidden) if state_fusion else None
        self.alpha = nn.Parameter(torch.ones(1)) if adaptive else 1.0
        self.beta = nn.Parameter(torch.ones(1)) if adaptive else 1.0
        self.attention = StateAttention(hidden, heads) if attention else None

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.from_state.in_features
        state = earlier = cell = x.new_zeros(x.shape[0], hidden)
        keys: list[Tensor] = []
        values: list[Tensor] = []
        for drive in self.from_input(x).unbind(1):
            past = state if self.fusion is None else self.fusion(torch.cat([state, earlier], 1))  # 25-26
            gates, candidate = (drive + self.from_state(past)).split([3 * hidden, hidden], 1)
            write, keep, read = gates.sigmoid().chunk(3, 1)  # 27-29
            cell = self.alpha * keep * cell + self.beta * write * candidate.tanh()  # 30-31
            earlier, state = state, read * cell.tanh()  # 32
            if self.attention is not None:
                state = self.attention(state, keys, values)
        return state
