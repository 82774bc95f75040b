"""Lai et al.'s input: a window's 2-D spectrum folded into an image (equations 1 and 2)."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.proposed.layers.channels import FilteredChannels

FILTER_SIZE = 10
ROWS = 32
PHASES = 8  # hidden units of the MLP per complex row of the spectrum


class DFTImage(nn.Module):
    """(batch, sensors, samples) to (batch, ROWS, columns, planes), with a plane per channel and sensor.

    Samples are zero padded to a multiple of the pixels. With more bins than pixels, neighbours are averaged.
    """

    across_rows: Tensor

    def __init__(self, sensors: int, columns: int, channels: Sequence[str]) -> None:
        super().__init__()
        self.size = ROWS, columns
        self.filters = FilteredChannels(FILTER_SIZE, channels)
        rows = len(self.filters.channels)
        self.planes = rows * sensors
        self.hidden = nn.Linear(2 * self.planes, PHASES * self.planes)
        self.output = nn.Linear(PHASES * self.planes, self.planes)

        # The DFT across each sensor's rows, as a real matrix on real parts followed by imaginary parts.
        dft = torch.kron(torch.fft.fft(torch.eye(rows), norm="ortho").contiguous(), torch.eye(sensors))
        across = torch.cat([torch.cat([dft.real, -dft.imag], 1), torch.cat([dft.imag, dft.real], 1)])
        self.register_buffer("across_rows", across, persistent=False)
        self._start_as_magnitudes()

    @torch.no_grad()
    def _start_as_magnitudes(self) -> None:
        """A window's phase is random. Rectified projections at evenly spread phases sum to a magnitude."""
        angles = torch.arange(PHASES)[:, None] * (2 * math.pi / PHASES)
        identity = torch.eye(self.planes)
        self.hidden.weight.copy_(torch.cat([identity.kron(angles.cos()), identity.kron(angles.sin())], 1))
        self.output.weight.copy_(identity.kron(torch.full((1, PHASES), math.pi / PHASES)))
        self.hidden.bias.zero_()
        self.output.bias.zero_()

    def spectrum(self, x: Tensor) -> Tensor:
        """The orthonormal 2-D DFT as (2 * planes, bins, batch): real parts, then imaginary parts."""
        with torch.autocast(x.device.type, enabled=False):
            block = F.pad(self.filters(x), (0, -x.shape[-1] % math.prod(self.size)))
            half = torch.view_as_real(torch.fft.rfft(block, norm="ortho")).permute(3, 1, 2, 0).contiguous()
            real, imaginary = half[:, :, 1:-1].flip(2)
            # A real row's upper bins are the conjugates of its lower ones. ONNX has only the real FFT.
            along = torch.cat([half.flatten(0, 1), torch.cat([real, -imaginary])], 1)
            return (self.across_rows @ along.flatten(1)).view(along.shape)

    def forward(self, x: Tensor) -> Tensor:
        spectrum = self.spectrum(x)
        hidden = torch.addmm(self.hidden.bias[:, None], self.hidden.weight, spectrum.flatten(1)).relu_()
        bins = torch.addmm(self.output.bias[:, None], self.output.weight, hidden)
        bins = bins.view(self.planes, *self.size, -1, spectrum.shape[2])
        return (bins.squeeze(3) if bins.shape[3] == 1 else bins.mean(3)).permute(3, 1, 2, 0)
