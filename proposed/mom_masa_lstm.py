"""MOM-CNN with MASA-LSTM (Lai et al. 2025, Sensors 25(21):6652). docs/mom-masa-lstm.md gives the reading."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bearingbench.nn.checks import require_choice, require_count, require_switches, require_window
from bearingbench.proposed.layers.channels import CHANNELS
from bearingbench.proposed.layers.dft_image import ROWS, DFTImage
from bearingbench.proposed.layers.masa_lstm import AdaptiveLSTM, ExternalMamba
from bearingbench.proposed.layers.multi_view_conv import MultiViewConv, PlainConv, halved

WIDTHS = (16, 32, 64, 128, 256)
HIDDEN = 64
VIEWS = 4
FRAMES = 5


class MOMMASALSTM(nn.Module):
    def __init__(
        self,
        num_classes: int = 10,
        window: int = 1024,
        in_channels: int = 1,
        *,
        steps: str = "time",
        frame: int | None = None,
        columns: int = 32,
        channels: Sequence[str] = CHANNELS,
        mom_conv: bool = True,
        kernel_size: int = 3,
        dilations: Sequence[int] = (1, 1, 2, 3),
        experts: int = 3,
        top_k: int | None = None,
        masa_lstm: bool = True,
        mamba: bool = True,
        mamba_skips: bool = True,
        state: int = 128,
        state_fusion: bool = True,
        adaptive: bool = True,
        attention: bool = True,
        heads: int = 8,
    ) -> None:
        super().__init__()
        require_window(window, 1)
        require_choice("steps", steps, ("time", "layers"))
        if frame is not None and steps != "time":
            raise ValueError("frame needs steps=time: with steps=layers, the whole window is one image.")
        if frame is None:
            frame = math.ceil(window / 2) if steps == "time" else window
        require_count("frame", frame, most=window)
        require_count("columns", columns, most=256)
        require_switches(
            mom_conv=mom_conv,
            masa_lstm=masa_lstm,
            mamba=mamba,
            mamba_skips=mamba_skips,
            state_fusion=state_fusion,
            adaptive=adaptive,
            attention=attention,
        )
        require_count("kernel_size", kernel_size, most=7)
        require_count("experts", experts, most=16)
        top_k = min(2, experts) if top_k is None else top_k
        require_count("top_k", top_k, most=experts)
        require_count("state", state, most=4096)
        require_count("heads", heads, most=HIDDEN)
        if not isinstance(dilations, list | tuple) or len(dilations) != VIEWS:
            raise ValueError(f"dilations must be {VIEWS} numbers, such as [1, 1, 2, 3], not {dilations!r}.")
        for dilation in dilations:
            require_count("each of dilations", dilation, most=8)

        frames = FRAMES if steps == "time" else 1
        self.window, self.frame = window, frame
        self.starts = [i * ((window - frame) // (FRAMES - 1)) for i in range(frames)]
        self.image = DFTImage(in_channels, min(columns, math.ceil(window / ROWS)), channels)
        self.layers = nn.ModuleList()
        c_in, size = self.image.planes, (frames, *self.image.size)
        for c_out in WIDTHS:
            self.layers.append(
                MultiViewConv(c_in, c_out, size, kernel_size, dilations, experts, top_k)
                if mom_conv
                else PlainConv(c_in, c_out, frames, kernel_size)
            )
            c_in, size = c_out, halved(size)
        self.context = ExternalMamba(c_in, state, mamba_skips) if masa_lstm and mamba else nn.Identity()
        self.lstm = AdaptiveLSTM(
            c_in, HIDDEN, heads, masa_lstm and state_fusion, masa_lstm and adaptive, masa_lstm and attention
        )
        self.head = nn.Sequential(nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1] != self.window:
            raise ValueError(f"The model was built for windows of {self.window} samples, not {x.shape[-1]}.")
        frames = torch.cat([x[..., start : start + self.frame] for start in self.starts])
        x = self.image(frames).unflatten(0, (len(self.starts), -1)).transpose(0, 1)
        outputs = []
        for layer in self.layers:
            x = layer(x)
            outputs.append(x)
        # The steps are the last layer's frames, or else the layers. Rows halve as channels double, so
        # the row means of any layer are 256 features a frame.
        tapped = outputs[-1:] if len(self.starts) > 1 else outputs
        steps = torch.cat([output.mean(3).flatten(2) for output in tapped], 1)
        return self.head(self.lstm(self.context(steps)))
