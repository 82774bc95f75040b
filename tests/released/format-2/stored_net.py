"""The plug-in behind the stored runs. Its bytes are part of their version: never edit it."""

from torch import nn

import bearingbench as bb


@bb.register_model("stored-net", learning_rate=0.03, search_space={"width": [4, 8]})
def stored_net(num_classes: int, width: int = 8) -> nn.Module:
    return nn.Sequential(
        nn.Conv1d(1, width, 32, 4),
        nn.BatchNorm1d(width),
        nn.ReLU(),
        nn.AdaptiveMaxPool1d(1),
        nn.Flatten(),
        nn.Linear(width, num_classes),
    )
