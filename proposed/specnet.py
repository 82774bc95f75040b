"""SpecNet: a small network that reads a window's spectrum and its short-time band magnitudes."""

import torch
from torch import Tensor, nn

FRAME, HOP = 64, 16


def _magnitudes(frames: Tensor) -> Tensor:
    spectrum = torch.view_as_real(torch.fft.rfft(frames.float(), norm="ortho"))
    return (spectrum.square().sum(-1) + 1e-3).sqrt()


class SpecNet(nn.Module):
    def __init__(
        self,
        num_classes: int,
        window: int = 1024,
        in_channels: int = 1,
        spectrum: bool = True,
        bursts: bool = True,
    ) -> None:
        super().__init__()
        if window < 2 * FRAME:
            raise ValueError(f"specnet needs a window of at least {2 * FRAME} samples, not {window}.")
        if not (spectrum or bursts):
            raise ValueError("specnet needs a branch: turn on spectrum or bursts.")
        self.spectrum = self.bursts = None
        if spectrum:
            self.spectrum = nn.Sequential(
                nn.Flatten(),
                nn.Linear(in_channels * (window // 2 + 1), 128, bias=False),
                nn.BatchNorm1d(128),
                nn.ReLU(),
                nn.Linear(128, num_classes),
            )
        if bursts:
            self.bursts = nn.Sequential(
                nn.Flatten(1, 2),
                nn.Conv1d(in_channels * (FRAME // 2 + 1), 64, 5, stride=2, bias=False),
                nn.BatchNorm1d(64),
                nn.ReLU(),
                nn.AdaptiveAvgPool1d(1),
                nn.Flatten(),
                nn.Linear(64, num_classes),
            )

    def forward(self, windows: Tensor) -> Tensor:
        votes = []
        if self.spectrum is not None:
            votes.append(self.spectrum(_magnitudes(windows)))
        if self.bursts is not None:
            votes.append(self.bursts(_magnitudes(windows.unfold(-1, FRAME, HOP)).transpose(2, 3)))
        return torch.stack(votes).sum(0)
