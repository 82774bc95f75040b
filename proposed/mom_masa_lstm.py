"""MOM-CNN with MASA-LSTM (Lai et al. 2025, Sensors 25(21):6652). docs/mom-masa-lstm.md gives the reading."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bearingbench.proposed.layers.dft_image import COLUMNS, DFTImage, bands
from bearingbench.proposed.layers.masa_lstm import AdaptiveLSTM, external_mamba
from bearingbench.proposed.layers.multi_view_conv import MultiViewConv, plain_conv

WIDTHS = (16, 32, 64, 128, 256)
STEPS = 5
HIDDEN = 64
VIEWS = 4
WINDOWS = range(256, 16_384 + 1, COLUMNS)  # the experts' weights grow with the square of the window


class MOMMASALSTM(nn.Module):
    def __init__(
        self,
        num_classes: int = 10,
        window: int = 1024,
        in_channels: int = 1,
        *,
        channels: Sequence[str] = ("raw", "mean", "median"),
        mom_conv: bool = True,
        kernel_size: int = 3,
        dilations: Sequence[int] = (1, 1, 2, 3),
        experts: int = 3,
        top_k: int | None = None,
        masa_lstm: bool = True,
        mamba: bool = True,
        state: int = 128,
        state_fusion: bool = True,
        adaptive: bool = True,
        attention: bool = True,
        heads: int = 8,
    ) -> None:
        super().__init__()
        if window not in WINDOWS:
            raise ValueError(
                f"window must be a multiple of {COLUMNS} from {WINDOWS[0]} to {WINDOWS[-1]}, not {window!r}."
            )
        _check_switches(
            mom_conv=mom_conv,
            masa_lstm=masa_lstm,
            mamba=mamba,
            state_fusion=state_fusion,
            adaptive=adaptive,
            attention=attention,
        )
        _check_count("kernel_size", kernel_size, most=9)
        _check_count("experts", experts, most=32)
        top_k = min(2, experts) if top_k is None else top_k
        _check_count("top_k", top_k, most=experts)
        _check_count("state", state, most=4096)
        _check_count("heads", heads, most=HIDDEN)
        if not isinstance(dilations, list | tuple) or len(dilations) != VIEWS:
            raise ValueError(f"dilations must be {VIEWS} numbers, such as [1, 1, 2, 3], not {dilations!r}.")
        for dilation in dilations:
            _check_count("each of dilations", dilation, most=16)

        self.image = DFTImage(in_channels, channels)
        self.bands = bands(window // COLUMNS, STEPS)
        self.layers = nn.Sequential()
        c_in, height, width = self.image.planes, self.bands[0].stop, COLUMNS
        for c_out in WIDTHS:
            height, width = math.ceil(height / 2), math.ceil(width / 2)
            self.layers.append(
                MultiViewConv(c_in, c_out, height * width, kernel_size, dilations, experts, top_k)
                if mom_conv
                else plain_conv(c_in, c_out, kernel_size)
            )
            c_in = c_out
        self.context = external_mamba(c_in, state) if masa_lstm and mamba else nn.Identity()
        self.lstm = AdaptiveLSTM(
            c_in, HIDDEN, heads, masa_lstm and state_fusion, masa_lstm and adaptive, masa_lstm and attention
        )
        self.head = nn.Sequential(nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        image = self.image(x)
        steps = torch.stack([image[:, band] for band in self.bands], 1)
        sequence = self.layers(steps).mean((2, 3))  # a single pixel is left of windows up to 4096
        return self.head(self.lstm(self.context(sequence)))


def _check_count(name: str, value: object, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= most:
        raise ValueError(f"{name} must be a whole number from 1 to {most}, not {value!r}.")


def _check_switches(**switches: object) -> None:
    for name, value in switches.items():
        if not isinstance(value, bool):
            raise ValueError(f"{name} must be true or false, not {value!r}.")
