"""MDW-Mamba (Cui et al. 2026). docs/mdw-mamba.md lists where the paper is silent, and what was chosen."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bearingbench.nn.checks import require_choice, require_count, require_switches
from bearingbench.nn.fusion import may_skip, use_numba
from bearingbench.proposed.layers.batch_norm import BatchNormReLU
from bearingbench.proposed.layers.channels import CHANNELS, FilteredChannels
from bearingbench.proposed.layers.mamba import Mamba
from bearingbench.proposed.layers.mixed_conv import MixedConv
from bearingbench.proposed.layers.wavelet import Wavelet

DILATIONS = (1, 1, 2, 3)
FILTER_SIZE = 5
GATE_INPUTS = ("mean", "magnitude")
GATE_WIDTHS = {"channel": 8, "branch": 16}  # hidden units: either gives the paper's 0.26 M parameters
HEADS = 4
MIXERS = ("mamba", "transformer", "none")


class Gate(nn.Module):
    """Weights that sum to 1 over the branches, from a window's average: (batch, branches, c_out or 1)."""

    def __init__(self, c_in: int, c_out: int, kind: str, pools: str) -> None:
        super().__init__()
        self.pools, self.hidden = pools, nn.Linear(c_in, GATE_WIDTHS[kind])
        self.out = nn.Linear(GATE_WIDTHS[kind], len(DILATIONS) * (c_out if kind == "channel" else 1))

    def forward(self, x: Tensor) -> Tensor:
        pooled = _average(x.abs() if self.pools == "magnitude" else x)
        with torch.autocast(x.device.type, enabled=False):  # casting costs more than products this small
            scores = self.out(self.hidden(pooled.to(self.out.weight.dtype)).relu())
            return scores.unflatten(1, (len(DILATIONS), -1)).softmax(1)


class MOMConv(nn.Module):
    """Dilated branches mixed by a gate, then batch norm and ReLU. Ungated, it has one plain branch."""

    def __init__(self, c_in: int, c_out: int, size: int, stride: int, gate: str | None, pools: str) -> None:
        super().__init__()
        self.conv = MixedConv(c_in, c_out, size, DILATIONS if gate else (1,), stride)
        self.gate = Gate(c_in, c_out, gate, pools) if gate else None
        self.norm = BatchNormReLU(c_out)

    def forward(self, x: Tensor) -> Tensor:
        gate, conv, norm = self.gate, self.conv, self.norm
        if gate is None:
            return norm(conv(x))
        is_inference = not (norm.training or torch.is_grad_enabled())
        if not (is_inference and use_numba(conv.weight) and may_skip((gate, conv, norm))):
            return norm(conv(x, gate(x)))
        from bearingbench.proposed.kernels.mom_conv import infer

        return infer(x.mT, gate, conv, norm).mT


class DSWMamba(nn.Module):
    """The low wavelet band through Mamba, the high band through a convolution, and a skip around both."""

    def __init__(self, width: int, mixer: str, state: int, wavelet: Wavelet | None) -> None:
        super().__init__()
        self.mixer: nn.Module = nn.Identity()
        if mixer == "mamba":
            self.mixer = ResidualMamba(width, state)
        elif mixer == "transformer":  # it has a residual and layer norm of its own
            self.mixer = nn.TransformerEncoderLayer(width, HEADS, 2 * width, dropout=0.0, batch_first=True)
        self.wavelet, self.activation = wavelet, nn.ReLU(inplace=True)
        if wavelet:
            bound = (3 * width) ** -0.5
            self.detail = MixedConv(width, width, 3, (1,))
            self.detail_bias = nn.Parameter(torch.empty(width).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        steps = x.mT
        if self.wavelet:
            low, high = self.wavelet.split(steps)
            low, high = self.mixer(low), self.detail(high.mT).mT
            refined = self.wavelet.merge(low, high + self.detail_bias.to(high.dtype), x.shape[2])
        else:
            refined = self.mixer(steps)
        # A high band averages to zero: without an activation here, the pooling would erase its whole path.
        return self.activation(steps + refined).mT


class ResidualMamba(nn.Module):
    def __init__(self, width: int, state: int) -> None:
        super().__init__()
        self.mamba, self.norm = Mamba(width, state), nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.mamba(x))


class MDWMamba(nn.Module):
    """(batch, in_channels, window) to logits, for a window of any length."""

    def __init__(
        self,
        num_classes: int,
        in_channels: int = 1,
        channels: Sequence[str] = CHANNELS,
        mom_conv: bool = True,
        dwt: bool = True,
        mixer: str = "mamba",
        depth: int = 4,
        wavelet: str = "db1",
        kernel_size: int = 5,
        state: int = 16,
        width: int = 64,
        gate: str = "channel",
        gate_input: str = "mean",
    ) -> None:
        super().__init__()
        require_switches(mom_conv=mom_conv, dwt=dwt)
        require_choice("mixer", mixer, MIXERS)
        require_choice("gate", gate, tuple(GATE_WIDTHS))
        require_choice("gate_input", gate_input, GATE_INPUTS)
        require_count("depth", depth)
        require_count("kernel_size", kernel_size)
        require_count("state", state)
        require_count("width", width)
        if kernel_size % 2 == 0:
            raise ValueError(
                f"kernel_size must be odd, so that the branches share a centre, not {kernel_size}."
            )
        if width % HEADS:
            raise ValueError(f"width must be a multiple of {HEADS}, not {width}.")

        transform = Wavelet(wavelet)
        self.front, self.blocks = FilteredChannels(FILTER_SIZE, channels), nn.Sequential()
        c_in = in_channels * len(self.front.channels)
        for i in range(depth):
            c_out = width // 2 if i == 0 and depth > 1 else width
            stride = 2 if i in (0, 2) else 1
            self.blocks.append(
                MOMConv(c_in, c_out, kernel_size, stride, gate if mom_conv else None, gate_input)
            )
            c_in = c_out
        self.refine: nn.Module = nn.Identity()
        if dwt or mixer != "none":
            self.refine = DSWMamba(width, mixer, state, transform if dwt else None)
        self.head = nn.Linear(width, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(_average(self.refine(self.blocks(self.front(x)))))


def _average(x: Tensor) -> Tensor:
    """The mean over time. As a sum, its gradient is a broadcast view and not a new tensor."""
    return x.sum(-1) / x.shape[-1]
