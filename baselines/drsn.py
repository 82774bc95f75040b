"""DRSN-CW: a deep residual shrinkage network with a threshold for each channel (Zhao et al. 2020)."""

from torch import Tensor, nn

from bearingbench.baselines.blocks import RowConv, Shrinkage, average, norm_relu, pad_same

WIDTHS, UNITS = (4, 8, 16), 4  # so many units of each width, the first of which halves the length


class HalvingConv(RowConv):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, stride=2)

    def forward(self, rows: Tensor) -> Tensor:
        return super().forward(pad_same(rows, 3, stride=2))


class ShrinkageUnit(nn.Module):
    """A pre-activation residual unit. Its shortcut has no weights: new channels start as zeros."""

    def __init__(self, inputs: int, outputs: int, halves: bool) -> None:
        super().__init__()
        self.halves, self.new_channels = halves, outputs - inputs
        self.residual = nn.Sequential(
            *norm_relu(inputs),
            HalvingConv(inputs, outputs) if halves else RowConv(inputs, outputs, 3, padding=1),
            *norm_relu(outputs),
            RowConv(outputs, outputs, 3, padding=1),
            Shrinkage(outputs),
        )

    def forward(self, rows: Tensor) -> Tensor:
        shortcut = rows
        if self.halves:
            side = self.new_channels // 2
            shortcut = nn.functional.pad(rows[..., ::2], (0, 0, 0, 0, side, side))
        return self.residual(rows) + shortcut


class DRSN(nn.Module):
    def __init__(self, num_classes: int, in_channels: int = 1) -> None:
        super().__init__()
        self.features = nn.Sequential(HalvingConv(in_channels, WIDTHS[0]))
        for inputs, outputs in zip((WIDTHS[0], *WIDTHS), WIDTHS, strict=False):
            self.features.append(ShrinkageUnit(inputs, outputs, halves=True))
            self.features.extend(ShrinkageUnit(outputs, outputs, halves=False) for _ in range(UNITS - 1))
        self.features.extend(norm_relu(WIDTHS[-1]))
        self.head = nn.Linear(WIDTHS[-1], num_classes)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.bias)

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(average(self.features(windows.unsqueeze(2))))
