"""What is particular to mom-masa-lstm. test_contract.py has what every model must do."""

import pytest
import torch
import torch.nn.functional as F
from forms_agree import assert_forms_agree

from bearingbench.proposed.mom_masa_lstm import MOMMASALSTM

SWITCHES = ("mom_conv", "masa_lstm", "mamba", "mamba_skips", "state_fusion", "adaptive", "attention")
EARLIER = {"steps": "layers", "columns": 256}
VARIANTS = [
    {},
    {**EARLIER, "window": 2048, "kernel_size": 4},
    {"steps": "layers", "mom_conv": False},
    *({switch: False} for switch in SWITCHES),
    {"mom_conv": False, "masa_lstm": False, "kernel_size": 4},
    {"channels": ["raw"], "kernel_size": 2, "experts": 1, "heads": 2, "state": 32},
    {"channels": ["mean", "median"], "kernel_size": 4, "experts": 5, "top_k": 1, "heads": 6},
    {"kernel_size": 5, "experts": 7, "top_k": 7, "heads": 10, "state": 512},
    {"dilations": [1, 2, 3, 4], "window": 1001, "in_channels": 3},
    {"window": 5120, "frame": 1024},
    {"window": 12_000},
]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def size(**options):
    return sum(parameter.numel() for parameter in MOMMASALSTM(**options).parameters())


@pytest.mark.parametrize(
    ("options", "full", "plain"), [({}, 2_274_627, 1_264_557), (EARLIER, 1_881_795, 480_333)], ids=str
)
def test_each_reading_has_the_size_that_its_page_gives(options, full, plain):
    assert (size(**options), size(**options, mom_conv=False, masa_lstm=False)) == (full, plain)


@pytest.mark.parametrize("steps", ["time", "layers"])
def test_a_longer_window_adds_no_weights(steps):
    assert size(steps=steps, window=51_200) == size(steps=steps)


@pytest.mark.parametrize(
    "option",
    [{switch: False} for switch in SWITCHES if switch != "mom_conv"]  # a plain layer is as large
    + [{"channels": ["raw"]}, {"kernel_size": 2}, {"experts": 1}, {"state": 64}],
    ids=str,
)
def test_taking_a_part_away_takes_its_weights(option):
    assert size(**option) < size()


@pytest.mark.parametrize("option", [{"top_k": 1}, {"heads": 4}, {"dilations": [1, 2, 3, 4]}], ids=str)
def test_an_option_without_weights_of_its_own_changes_the_logits(option):
    default, changed, x = MOMMASALSTM(), MOMMASALSTM(**option), torch.randn(4, 1, 1024)
    changed.load_state_dict(default.state_dict())
    assert not torch.allclose(default(x), changed(x), atol=1e-5)


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_every_variant_trains_every_parameter_and_scores_one_window(options):
    model = MOMMASALSTM(num_classes=4, **options)
    if options.get("experts") == 1:
        # Until its bias moves off zero, a lone expert on one pixel only scales a batch norm's input.
        torch.nn.init.constant_(model.layers[-1].channel_experts.bias, 0.5)
    x = torch.randn(4, options.get("in_channels", 1), options.get("window", 1024))
    F.cross_entropy(model(x), torch.arange(4)).backward()
    for name, parameter in model.named_parameters():
        assert 1e-8 < parameter.grad.abs().max() < torch.inf, name

    x[0] = 0
    with torch.no_grad():
        torch.testing.assert_close(torch.cat([model.eval()(window) for window in x.split(1)]), model(x))


@pytest.mark.parametrize("options", [{}, EARLIER], ids=str)
def test_fused_and_plain_forms_agree_in_outputs_and_gradients(options):
    assert_forms_agree(MOMMASALSTM(**options), torch.randn(4, 1, 1024), tolerance=1e-3)


@pytest.mark.parametrize(
    ("window", "frame", "length", "hop"), [(1024, None, 512, 128), (5120, 1024, 1024, 1024), (9, None, 5, 1)]
)
def test_five_frames_cover_the_window_in_order(window, frame, length, hop):
    model, seen, x = MOMMASALSTM(window=window, frame=frame), [], torch.randn(2, 1, window)
    model.image.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    model(x)
    assert torch.equal(seen[0], x.unfold(2, length, hop).movedim(2, 0).flatten(0, 1))


@pytest.mark.parametrize("skips", [False, True])
def test_only_the_skips_carry_anything_round_the_state(skips):
    context = MOMMASALSTM(mamba_skips=skips).context
    with torch.no_grad():
        context.mamba.x_proj.weight[-128:] = 0  # C
    assert context(torch.randn(2, 5, 256)).any() == skips


@pytest.mark.parametrize("steps", ["time", "layers"])
def test_the_lstm_gets_five_different_steps(steps):
    model, seen = MOMMASALSTM(steps=steps).double(), []
    model.context.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    model(torch.randn(4, 1, 1024).double())
    assert seen[0].shape == (4, 5, 256)
    assert all(len(window.unique(dim=0)) == 5 for window in seen[0])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("steps", "bands"),
        ("frame", 1025),
        ("columns", 0),
        ("mamba_skips", "no"),
        ("channels", []),
        ("channels", ["raw", "mode"]),
        ("mamba", "no"),
        ("kernel_size", 0),
        ("kernel_size", 2.5),
        ("experts", True),
        ("experts", "3"),
        ("top_k", 4),
        ("heads", 65),
        ("state", -1),
        ("dilations", 2),
        ("dilations", [1, 2]),
        ("dilations", [1, 1, 2, 0]),
    ],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        MOMMASALSTM(**{name: value})


def test_a_frame_without_frames_is_refused():
    with pytest.raises(ValueError, match="frame needs steps=time"):
        MOMMASALSTM(steps="layers", frame=512)


def test_a_window_of_another_length_is_refused():
    with pytest.raises(ValueError, match="windows of 64 samples, not 128"):
        MOMMASALSTM(window=64)(torch.randn(2, 1, 128))
