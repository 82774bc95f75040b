"""Your own models, beside the zoo's:

bearingbench run demo --plugin examples/my_net.py --models my-net,my-logistic,wdcnn
"""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch import nn

import bearingbench as bb


@bb.register_model("my-net", search_space={"width": [16, 32, 64]})
def my_net(num_classes: int, in_channels: int, width: int = 32) -> nn.Module:
    """From (batch, in_channels, window) to logits. `--set my-net.width=64` changes the option."""
    return nn.Sequential(
        nn.Conv1d(in_channels, width, kernel_size=64, stride=8),
        nn.BatchNorm1d(width),
        nn.ReLU(),
        nn.Conv1d(width, width, kernel_size=9, stride=2),
        nn.BatchNorm1d(width),
        nn.ReLU(),
        nn.AdaptiveAvgPool1d(1),
        nn.Flatten(),
        nn.Linear(width, num_classes),
    )


def spectrum(windows: np.ndarray) -> np.ndarray:
    return np.abs(np.fft.rfft(windows))


@bb.register_model("my-logistic")
def my_logistic() -> Pipeline:
    """A scikit-learn classifier gets one row a window."""
    return make_pipeline(FunctionTransformer(spectrum), StandardScaler(), LogisticRegression(C=0.01))
