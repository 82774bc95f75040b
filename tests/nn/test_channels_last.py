import copy

import pytest
import torch
from forms_agree import assert_forms_agree, outcome
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from bearingbench.baselines.wdcnn import WDCNN
from bearingbench.nn.channels_last import run_channels_last


class ChannelsLast(nn.Sequential):
    def forward(self, signals):
        return run_channels_last(self, signals)


@settings(max_examples=25)
@given(
    batch=st.integers(1, 3),
    channels=st.integers(1, 3),
    length=st.integers(12, 40),
    stride=st.integers(1, 3),
    padding=st.integers(0, 2),
    training=st.booleans(),
    momentum=st.sampled_from([0.1, None]),
)
def test_it_gives_what_the_layers_give(batch, channels, length, stride, padding, training, momentum):
    torch.manual_seed(0)
    conv, norm = nn.Conv1d(channels, 4, 5, stride, padding), nn.BatchNorm1d(4, momentum=momentum)
    layers = nn.Sequential(conv, norm, nn.MaxPool1d(2), nn.ReLU()).double().train(training)
    signals = torch.randn(batch, channels, length, dtype=torch.float64)
    torch.testing.assert_close(
        outcome(ChannelsLast(*copy.deepcopy(layers)), signals), outcome(layers, signals)
    )


@pytest.mark.parametrize(("channels", "window"), [(1, 1024), (2, 1777)])
def test_the_forms_of_wdcnn_agree(channels, window):
    torch.manual_seed(0)
    windows = torch.randn(4, channels, window, dtype=torch.float64)
    assert_forms_agree(WDCNN(3, window, channels).double(), windows, 1e-9)


@pytest.mark.parametrize(
    "alter",
    [
        lambda features: features[0].append(nn.GroupNorm(2, 16)),
        lambda features: features[0].append(nn.Conv1d(16, 16, 3, padding=2, dilation=2)),
        lambda features: features[0].append(nn.MaxPool1d(3, 1, 1)),
        lambda features: features.insert(1, nn.Tanh()),
        lambda features: features.append(nn.Tanh()),
    ],
)
def test_wdcnn_follows_a_change_of_its_layers(alter):
    model, windows = WDCNN(3), torch.randn(4, 1, 1024)
    alter(model.features)
    assert torch.equal(model(windows), model.head(model.features(windows)))
