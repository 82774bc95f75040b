"""Plug-ins whose scores would be wrong are refused, and harmless habits are put up with."""

import numpy as np
import pytest
import torch
from small_runs import run_inline
from torch import nn

import bearingbench as bb
from bearingbench.records.store import read_results
from bearingbench.training.batches import BATCH_SAMPLES
from bearingbench.training.predict import logits_of


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, windows):
        return self.function(windows)


class Guesser:
    def __init__(self, guess):
        self.guess = guess

    def fit(self, rows, labels):
        pass

    def predict(self, rows):
        return self.guess(len(rows))


class Holder(nn.Module):
    """A linear head behind `step(self, windows)`, with `parts` as attributes."""

    def __init__(self, step, **parts):
        super().__init__()
        self.step, self.head = step, nn.Linear(128, 2)
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, windows):
        return self.head(self.step(self, windows).flatten(1))


def conv():
    return nn.Conv1d(1, 1, 3, padding=1)


def in_closure():
    layer = conv()
    return Holder(lambda net, x: layer(x))


def on_first_call(net, windows):
    net.late = net.late or conv()
    return net.late(windows)


def with_own_loss(net):
    net.training_loss = lambda x, labels: net(x).square().mean() + (x - net.teacher(x).detach()).mean()
    return net


def linear(*front):
    return nn.Sequential(*front, nn.Flatten(), nn.Linear(128, 2))


BACKBONE = nn.Conv1d(1, 1, 1)


@pytest.mark.parametrize(
    ("builder", "options", "message"),
    [
        (lambda: Guesser(lambda count: np.arange(count) % 2 + 1), {}, "class index from 0 to 1"),
        (lambda: Guesser(lambda count: np.full(count, 0.9)), {}, "class index"),
        (lambda: Guesser(lambda count: np.zeros((count, 2))), {}, "class index"),
        (lambda: Guesser(lambda count: ["low"] * count), {}, "class index"),
        (lambda **more: Guesser(np.zeros), {"learning_rate": 0.1}, "would ignore learning_rate"),
        (lambda: linear(BACKBONE), {}, "same parameters"),
        (lambda: linear(nn.TransformerEncoderLayer(128, 1, 8)), {}, "batch_first"),
        (lambda: linear(nn.BatchNorm1d(1, track_running_stats=False)), {}, "other windows"),
        (lambda: Holder(lambda net, x: net.blocks[0](x), blocks=[conv()]), {}, "`blocks`.*nn.ModuleList"),
        (
            lambda: linear(
                Holder(lambda net, x: net.by["a"][0](x), by={"a": [conv()]}), Apply(lambda x: x.repeat(1, 64))
            ),
            {},
            "`0.by`",
        ),
        (lambda: Holder(lambda net, x: net.gain * x, gain=torch.ones(1, requires_grad=True)), {}, "`gain`"),
        (lambda: Holder(lambda net, x: net.drops[0](x), drops=[nn.Dropout()]), {}, "Dropout in `drops`"),
        (lambda: Holder(lambda net, x: net.mask * x, mask=torch.randn(128)), {}, "register_buffer"),
        (in_closure, {}, "outside its attributes"),
        (lambda: Holder(lambda net, x: conv()(x)), {}, "anew in each call"),
        (lambda: Holder(on_first_call, late=None), {}, "`late.weight`.*nn.LazyLinear"),
        (lambda: Holder(lambda net, x: net.front(x).detach(), front=conv()), {}, "reaches `front.weight`"),
        (lambda: linear().append(Apply(torch.detach)), {}, "would learn nothing"),
        (lambda: linear().append(nn.Softmax(1)), {}, "final softmax"),
        (lambda: linear().append(Apply(lambda x: (x, x))), {}, "logits alone"),
        (lambda: linear().append(Apply(torch.squeeze)).append(nn.BatchNorm1d(2)), {}, "batch of one"),
        (lambda: linear(nn.Linear(1, 1)), {}, r"\(batch, in_channels, window\), here \(3, 1, 128\)"),
        (lambda: linear(Apply(lambda x: x.nothing), nn.LazyLinear(128)), {}, "AttributeError(?s:.*)window"),
        (lambda heads=1: nn.MultiheadAttention(8, heads), {"heads": 3}, "Cannot build"),
    ],
)
def test_a_model_that_would_be_misjudged_is_refused(manifest, out, builder, options, message):
    bb.register_model("mine")(builder)
    with pytest.raises(bb.UserError, match=message):
        run_inline(manifest, out, "mine", options={"mine": options})
    assert not (out / "records").exists()


@pytest.mark.parametrize(
    "builder",
    [
        lambda: linear().append(nn.LogSoftmax(1)),
        lambda: Holder(lambda net, x: nn.ReLU()(net.mask * x), mask=torch.hann_window(128)),
        lambda: Holder(lambda net, x: net.all[0](x), all=[layer := conv()], layer=layer),
        lambda: Holder(lambda net, x: net.front(x).detach(), front=conv().requires_grad_(False)),
        lambda: Holder(lambda net, x: x, unused=conv()),
        lambda: Holder(lambda net, x: x if net.training else net.skipped(x), skipped=conv()),
        lambda: Holder(lambda net, x: x + torch.zeros(128, requires_grad=True)),
        lambda: with_own_loss(Holder(lambda net, x: x, teacher=conv())),
        lambda: linear(nn.utils.parametrizations.spectral_norm(conv()), nn.BatchNorm1d(1), nn.Dropout()),
    ],
)
def test_a_harmless_habit_is_accepted(manifest, out, builder):
    bb.register_model("mine")(builder)
    assert list(run_inline(manifest, out, "mine", snr=0, seeds=1).status) == ["finished"]


def test_an_own_optimiser_finds_linear_layers_by_their_type(manifest, out):
    class Picky(Holder):
        def configure_optimizer(self, learning_rate):
            weights = [layer.weight for layer in self.modules() if type(layer) is nn.Linear]
            return torch.optim.SGD([{"params": weights[0]}, {"params": self.head.bias}], learning_rate)

    bb.register_model("mine")(lambda: Picky(lambda net, x: x))
    assert list(run_inline(manifest, out, "mine", snr=0, seeds=1).status) == ["finished"]


def test_a_search_refuses_a_faulty_model_and_fails_a_faulty_point(manifest, out):
    def search(choices):
        @bb.register_model("mine", search_space={"softmax": [False, True]})
        def mine(softmax=False):
            return linear().append(nn.Softmax(1) if softmax in choices else nn.Identity())

        settings = {"budget": "smoke", "window": 128, "workers": 0, "track": False, "device": "cpu"}
        bb.sensitivity("mine", manifest, out=out, seeds=1, snr=0, quiet=True, **settings)

    with pytest.raises(bb.UserError, match="final softmax"):
        search({False, True})
    assert not (out / "records").exists()
    search({True})
    assert [variant.state for variant in read_results([out]).studies[0].variants] == ["complete", "failed"]


def test_a_column_of_predictions_counts_each_window_once(manifest, out):
    bb.register_model("column")(lambda: Guesser(lambda count: np.ones((count, 1))))
    bb.register_model("row")(lambda: Guesser(np.ones))
    run_inline(manifest, out, "column,row", snr=0)
    first, second = read_results([out]).runs
    assert first.evaluations == second.evaluations != ()


def test_a_model_that_overwrites_its_input_is_validated_on_the_same_windows(manifest, out):
    bb.register_model("in-place")(lambda: linear(Apply(lambda windows: windows.mul_(2))))
    bb.register_model("copying")(lambda: linear(Apply(lambda windows: windows * 2)))
    run_inline(manifest, out, "in-place,copying", snr=0)
    first, second = read_results([out]).runs
    assert first.training.curve == second.training.curve


def test_a_model_that_is_random_in_eval_mode_runs(manifest, out):
    bb.register_model("mine")(lambda: linear(Apply(nn.functional.dropout)))
    assert list(run_inline(manifest, out, "mine", snr=0).status) == ["finished"]


def test_a_model_that_squeezes_survives_a_last_batch_of_one():
    count = BATCH_SAMPLES["cpu"] // 128 + 1
    model = nn.Sequential(linear(), Apply(torch.squeeze))
    assert logits_of(model, torch.zeros(count, 1, 128), "cpu").shape == (count, 2)
