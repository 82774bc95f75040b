"""WDCNN: a deep convolutional network with a wide first kernel (Zhang et al. 2017)."""

from collections.abc import Iterable

from torch import Tensor, nn

from bearingbench.nn import fusion
from bearingbench.nn.batch_norms import relearning_statistics
from bearingbench.nn.channels_last import is_ordinary, run_channels_last
from bearingbench.nn.checks import require_window


def _stage(inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 0) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv1d(inputs, outputs, kernel, stride, padding),
        nn.BatchNorm1d(outputs),
        nn.MaxPool1d(2),  # the paper pools after the ReLU, which gives the same with more work
        nn.ReLU(inplace=True),
    )


class WDCNN(nn.Module):
    """With `adabn`, the harness calls `adapt` on unlabelled test windows before it scores them."""

    def __init__(
        self, num_classes: int, window: int = 1024, in_channels: int = 1, adabn: bool = False
    ) -> None:
        super().__init__()
        require_window(window, 1024)
        self.sees_test_inputs = adabn
        self.features = nn.Sequential(
            _stage(in_channels, 16, 64, stride=16, padding=24),
            _stage(16, 32, 3, padding=1),
            _stage(32, 64, 3, padding=1),
            _stage(64, 64, 3, padding=1),
            _stage(64, 64, 3),
            nn.Flatten(),
        )
        positions = (window // 256 - 2) // 2
        self.head = nn.Sequential(
            nn.Linear(64 * positions, 100), nn.BatchNorm1d(100), nn.ReLU(), nn.Linear(100, num_classes)
        )

    def forward(self, windows: Tensor) -> Tensor:
        features = self.features
        if windows.is_cpu and not fusion.plain and type(features) is nn.Sequential:
            *stages, last = features  # a plug-in may have changed them
            layers = [
                layer for stage in stages for layer in (stage if type(stage) is nn.Sequential else [stage])
            ]
            is_usual = type(last) is nn.Flatten and all(map(is_ordinary, layers))
            if is_usual and fusion.may_skip([features, *stages, last, *layers]):
                return self.head(run_channels_last(layers, windows).flatten(1))
        return self.head(features(windows))

    def adapt(self, batches: Iterable[Tensor]) -> None:
        """AdaBN: replace every batch norm's statistics by those of `batches`. No weight changes."""
        with relearning_statistics(self):
            for batch in batches:
                if len(batch) > 1:
                    self(batch)
