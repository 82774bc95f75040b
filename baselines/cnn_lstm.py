"""The CNN-LSTM of Kim and Cho 2019, as a classifier, by default with convolutions suited to vibration."""

import torch
from torch import Tensor, nn

from bearingbench.baselines.blocks import RowConv, conv_norm, halving_pool
from bearingbench.nn.checks import require_choice, require_window

WIDTH = 64
STRIDE = 8  # of the wide convolution


def _two_taps(inputs: int) -> RowConv:
    conv = RowConv(inputs, WIDTH, 2)
    nn.init.kaiming_normal_(conv.weight)
    nn.init.zeros_(conv.get_parameter("bias"))
    return conv


def _stage(conv: nn.Module) -> nn.Sequential:
    return nn.Sequential(conv, halving_pool(), nn.ReLU())  # pooling first gives the same for less work


@torch.no_grad()
def _long_memory_lstm(steps: int) -> nn.LSTM:
    """An LSTM whose cells start out remembering for anything from 2 steps to all of them.

    With PyTorch's own initialisation it forgets within a few steps, and barely learns from its last output.
    """
    lstm = nn.LSTM(WIDTH, WIDTH, batch_first=True)
    input_weights, state_weights, bias, second_bias = lstm.parameters()
    nn.init.xavier_uniform_(input_weights)
    nn.init.orthogonal_(state_weights)
    second_bias.zero_()
    input_gate, forget_gate, *_ = bias.zero_().chunk(4)
    forget_gate.uniform_(1, steps - 1).log_()
    input_gate.copy_(-forget_gate)
    return lstm


class CNNLSTM(nn.Module):
    def __init__(
        self, num_classes: int, window: int = 1024, in_channels: int = 1, convolutions: str = "wide"
    ) -> None:
        super().__init__()
        require_choice("convolutions", convolutions, ("wide", "paper"))
        if convolutions == "wide":
            require_window(window, 64)
            first: nn.Module = conv_norm(in_channels, WIDTH, 64, STRIDE)
            second: nn.Module = conv_norm(WIDTH, WIDTH, 3)
            steps = window // (4 * STRIDE)
        else:
            require_window(window, 16)
            first, second, steps = _two_taps(in_channels), _two_taps(WIDTH), (window - 3) // 4
        self.features = nn.Sequential(_stage(first), _stage(second))
        self.lstm = _long_memory_lstm(steps)
        self.head = nn.Sequential(nn.Linear(WIDTH, 32), nn.ReLU(), nn.Linear(32, num_classes))

    def forward(self, windows: Tensor) -> Tensor:
        states, _ = self.lstm(self.features(windows.unsqueeze(2)).squeeze(2).transpose(1, 2))
        return self.head(states[:, -1])
