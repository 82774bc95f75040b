"""The CNN-LSTM of Kim and Cho 2019, as a classifier."""

from torch import Tensor, nn

from bearingbench.baselines.blocks import RowConv, halving_pool, require_window


class CNNLSTM(nn.Module):
    def __init__(self, num_classes: int, window: int = 1024, in_channels: int = 1) -> None:
        super().__init__()
        require_window(window, 8)
        self.features = nn.Sequential(
            RowConv(in_channels, 64, 2),
            halving_pool(),
            nn.ReLU(),
            RowConv(64, 64, 2),
            halving_pool(),
            nn.ReLU(),
        )
        self.lstm = nn.LSTM(64, 64, batch_first=True)
        self.head = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, num_classes))

    def forward(self, windows: Tensor) -> Tensor:
        states, _ = self.lstm(self.features(windows.unsqueeze(2)).squeeze(2).transpose(1, 2))
        return self.head(states[:, -1])
