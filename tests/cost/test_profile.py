"""`bb.profile` and `bearingbench profile`."""

import copy

import numpy as np
import pytest
import torch
import typer
from sklearn.ensemble import RandomForestClassifier
from torch import nn
from typer.testing import CliRunner

import bearingbench as bb
from bearingbench.cli.profile import profile


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    monkeypatch.setattr("bearingbench.cost.latency.ROUNDS", 1)


def test_any_module_is_profiled_on_1024_samples():
    network = nn.Sequential(nn.Flatten(), nn.LazyLinear(8), nn.Linear(8, 3).requires_grad_(False))
    cost = bb.profile(network)
    assert (cost.params, cost.macs, cost.uncounted) == (1025 * 8, 1024 * 8 + 8 * 3, ())
    assert cost.flops == 2 * cost.macs
    assert 0 < cost.latency_ms <= cost.latency_p95_ms
    assert bb.profile(network, window=10, in_channels=2).macs == 20 * 8 + 8 * 3


def test_a_created_model_knows_its_input():
    assert bb.profile(bb.create_model("wdcnn", window=2048, in_channels=3)).params == 54_510 + 2 * 16 * 64


def test_a_model_that_needs_facts_is_profiled_as_created():
    cost = bb.profile(bb.create_model("order-rule", sample_rate=2048))
    assert (cost.params, cost.uncounted) == (0, ())
    assert cost.macs > 0


def test_counts_do_not_vary_with_mode_or_precision():
    network = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)  # it has a fast path in eval mode
    network.input_shape = 4, 8
    with torch.autocast("cpu"):
        counts = {bb.profile(network.train()).macs}
    assert counts == {bb.profile(network.eval()).macs} == {bb.profile(network.double()).macs}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("name", ["mdw-mamba", "tar", "dca-bigru", "mscnn"])
def test_counts_do_not_vary_with_the_device(name):
    network = bb.create_model(name)
    assert bb.profile(network, device="cuda").macs == bb.profile(network).macs


def test_the_model_and_the_random_state_are_left_alone():
    class Restless(nn.BatchNorm1d):
        def forward(self, x):
            self.running_mean += torch.rand(1)
            self.kept = x * self.weight
            return self.kept

    network = nn.Sequential(Restless(1), nn.Dropout().eval())
    network(torch.ones(2, 1, 8))
    weights, random_state = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    bb.profile(network)
    assert [layer.training for layer in network.modules()] == [True, True, False]
    torch.testing.assert_close(network.state_dict(), weights)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_network_that_cannot_be_traced_has_no_count():
    class Untraceable(nn.Linear):
        def forward(self, x):
            return object()

    cost = bb.profile(Untraceable(2, 2))
    assert (cost.params, cost.macs, cost.flops) == (6, None, None)
    assert "tracing failed" in cost.uncounted[0]


def test_an_estimator_has_a_latency_and_no_counts():
    forest, random_state = RandomForestClassifier(2), np.random.get_state()
    cost = bb.profile(forest, window=16)
    assert (cost.params, cost.macs, cost.flops) == (None, None, None)
    assert not hasattr(forest, "estimators_")
    np.testing.assert_equal(np.random.get_state(), random_state)
    assert bb.profile(forest.fit(np.eye(4), [0, 1, 0, 1])).latency_ms > 0


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        ("wdcnn", {}, "create_model"),
        (nn.Linear(7, 2), {}, r"shape \(1, 1, 1024\)"),
        (nn.Identity(), {"window": 0}, "at least one"),
        (nn.Identity(), {"window": 10**10}, "at most"),
        (nn.Identity(), {"device": "gpu"}, "no device 'gpu'"),
    ],
)
def test_mistakes_are_explained(model, keywords, message):
    with pytest.raises(bb.UserError, match=message):
        bb.profile(model, **keywords)


def command(*arguments):
    app, arguments = typer.Typer(), (*arguments, "--threads", torch.get_num_threads())
    app.command()(profile)
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout.splitlines()


def test_the_command(tmp_path):
    plugin = tmp_path / "far.py"
    plugin.write_text(
        "import torch, bearingbench as bb\n"
        "@bb.register_model('[far]')\n"
        "class Far(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        return torch.cdist(x, x)\n"
    )
    options = "--window", 2048, "--set", "envelope-rf.trees=2", "--plugin", plugin, "--no-onnx"
    lines = command("wdcnn,envelope-rf", "[far]", *options)
    assert lines[2].split()[:2] == ["wdcnn", "54,510"]
    assert lines[3].split()[:4] == ["envelope-rf", "-", "-", "-"]
    assert lines[-1] == "The count for [far] is incomplete. It omits: cdist."


def test_the_command_refuses_a_window_that_a_named_model_cannot_take():
    with pytest.raises(bb.UserError, match="at least 1024"):
        command("wdcnn", "--window", 512)
