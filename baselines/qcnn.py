"""QCNN: WDCNN's layout with quadratic neurons (Liao et al. 2023)."""

import torch
from torch import Tensor, nn

from bearingbench.baselines import fused
from bearingbench.baselines.blocks import RowConv, halving_pool
from bearingbench.nn.checks import require_window

QUADRATIC_RATE = 0.03  # the learning rate of the quadratic terms, over that of the rest
WEIGHT_DECAY = 0.01  # the protocols' default


class QuadraticConv(nn.Module):
    """linear(x) · gate(x) + power(x²). It starts out equal to linear(x)."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, padding: int) -> None:
        super().__init__()
        self.linear, self.gate, self.power = (
            RowConv(inputs, outputs, kernel, stride, padding) for _ in range(3)
        )
        for name, parameter in self.quadratic_parameters().items():
            nn.init.constant_(parameter, name == "gate.bias")

    def quadratic_parameters(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if not name.startswith("linear")}

    def forward(self, rows: Tensor) -> Tensor:
        return self.linear(rows) * self.gate(rows) + self.power(rows * rows)


def _stage(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, padding: int = 1) -> nn.Sequential:
    conv = QuadraticConv(inputs, outputs, kernel, stride, padding)
    return nn.Sequential(conv, fused.BatchNormReLU(outputs), halving_pool())


class QCNN(nn.Module):
    def __init__(self, num_classes: int, window: int = 1024, in_channels: int = 1) -> None:
        super().__init__()
        require_window(window, 1024)
        self.features = nn.Sequential(
            _stage(in_channels, 16, 64, stride=8, padding=28),
            _stage(16, 32),
            _stage(32, 64),
            _stage(64, 64),
            _stage(64, 64),
            _stage(64, 64, padding=0),
            nn.Flatten(),
        )
        positions = (window // 256 - 2) // 2
        self.head = nn.Sequential(
            nn.Linear(64 * positions, 100), nn.ReLU(), nn.Dropout(0.5), nn.Linear(100, num_classes)
        )

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.features(windows.unsqueeze(2)))

    def configure_optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        """The authors' ReLinear: the quadratic terms learn slowly."""
        convs = [layer for layer in self.modules() if isinstance(layer, QuadraticConv)]
        slow = [weight for conv in convs for weight in conv.quadratic_parameters().values()]
        rest = [weight for weight in self.parameters() if weight not in set(slow)]
        groups: list[dict] = [{"params": rest}, {"params": slow, "lr": QUADRATIC_RATE * learning_rate}]
        return torch.optim.AdamW(groups, learning_rate, weight_decay=WEIGHT_DECAY, fused=True)
