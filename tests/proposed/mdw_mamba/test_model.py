"""MDW-Mamba as a whole."""

import copy
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from forms_agree import assert_forms_agree, outcome

from bearingbench.proposed.forms import plain_forms
from bearingbench.proposed.mdw_mamba import MDWMamba

VARIANTS = [
    {},
    {"gate": "branch", "gate_input": "magnitude"},
    {"channels": ["raw"], "mom_conv": False, "dwt": False},
    {"mixer": "transformer"},
    {"mixer": "transformer", "dwt": False},
    {"mixer": "none"},
    {"mixer": "none", "dwt": False},
    {"depth": 1, "wavelet": "db2"},
    {"depth": 2, "wavelet": "db4", "state": 5},
    {"depth": 8, "kernel_size": 3, "in_channels": 2},
]


def build(**options):
    torch.manual_seed(0)
    return MDWMamba(4, width=12, **options), torch.randn(8, options.get("in_channels", 1), 150)


@pytest.mark.parametrize(("options", "parameters"), [({}, 262_338), ({"gate": "branch"}, 255_882)])
def test_either_gate_gives_the_papers_sizes(options, parameters):
    model = MDWMamba(10, **options)
    assert sum(p.numel() for p in model.parameters()) == parameters
    assert model.blocks(model.front(torch.randn(1, 1, 1024))).shape == (1, 64, 256)


def test_each_output_channel_takes_its_own_mix_of_the_branches():
    block = build()[0].blocks[1]
    chosen, x = torch.arange(12) % 4, torch.randn(2, 6, 30)
    with torch.no_grad():
        block.gate.out.bias.copy_(100 * torch.eye(4)[:, chosen].flatten())
        mixed = block.conv(x, block.gate(x))
        for channel, branch in enumerate(chosen):
            kernel, dilation = block.conv.weight[branch, :, :, channel].T[None], (1, 1, 2, 3)[branch]
            expected = torch.conv1d(x, kernel, padding="same", dilation=dilation)
            torch.testing.assert_close(mixed[:, [channel]], expected)


@pytest.mark.parametrize("gate_input", ["mean", "magnitude"])
def test_only_magnitudes_show_the_first_gate_a_centred_window(gate_input):
    model, x = build(channels=["raw"], gate_input=gate_input)
    x = (x - x.mean(-1, keepdim=True)) * torch.arange(1, 9)[:, None, None]
    assert (model.blocks[0].gate(x).std(0).max() > 1e-4) == (gate_input == "magnitude")


@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize("training", [True, False])
def test_fused_equals_plain(options, training):
    model, x = build(**options)
    assert_forms_agree(model.train(training), x, 2e-4)


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_inference_equals_plain(options):
    model, x = build(**options)
    with torch.no_grad():
        for name, values in model.blocks.state_dict().items():
            if "norm" in name and values.is_floating_point():
                values.uniform_(0.5, 1.5)
        with plain_forms():
            expected = model.eval()(x)
        torch.testing.assert_close(model(x), expected, atol=1e-5, rtol=1e-4)
        with torch.autocast("cpu"):
            torch.testing.assert_close(model(x).float(), expected, atol=0.03, rtol=0.02)


def test_the_forms_that_other_devices_run_equal_plain():
    model, x = build()
    assert_forms_agree(model.double(), x.double(), 1e-9)


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_every_parameter_gets_a_gradient_also_in_bfloat16(options):
    model, x = build(**options)
    exact, rounded = outcome(model, x), outcome(model, x, partial(torch.autocast, "cpu"))
    for name, _ in model.named_parameters():
        assert exact[name].norm() > 1e-8 and rounded[name].any() and rounded[name].isfinite().all(), name
    torch.testing.assert_close(rounded["output"].float(), exact["output"], atol=0.03, rtol=0)


def test_logits_do_not_depend_on_the_batch():
    model, x = build()
    x[1:] *= 50
    with torch.inference_mode():
        torch.testing.assert_close(model.eval()(x)[:1], model(x[:1]))


def test_training_follows_the_plain_form_step_by_step():
    """So nothing derived from the weights outlives them."""
    fused, x = build()
    plain = copy.deepcopy(fused)

    def train(model):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            with torch.inference_mode():
                model.eval()(x)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model.train()(x), torch.arange(8) % 4).backward()
            optimizer.step()
        return model.eval()(x)

    with plain_forms():
        expected = train(plain)
    torch.testing.assert_close(train(fused), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("gated", [True, False])
def test_nan_reaches_the_logits(training, gated):
    model, x = build(mom_conv=gated, mixer="none", channels=["median"])
    x[0, 0, 70] = torch.nan
    with torch.autocast("cpu"), torch.set_grad_enabled(training):
        assert model.train(training)(x)[0].isnan().all()


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("channels", []),
        ("channels", ["raw", "mode"]),
        ("channels", 3),
        ("mom_conv", "no"),
        ("mixer", "lstm"),
        ("gate", "tap"),
        ("gate_input", True),
        ("depth", 0),
        ("depth", 2.5),
        ("wavelet", "morl"),
        ("wavelet", 2),
        ("kernel_size", 4),
        ("state", -1),
        ("width", 30),
    ],
)
def test_bad_options_are_named(option, value):
    with pytest.raises(ValueError, match=f"^{option} must"):
        MDWMamba(4, **{option: value})


GENERIC = """
import torch
from forms_agree import assert_forms_agree
from bearingbench.nn import simd
from bearingbench.proposed.mdw_mamba import MDWMamba
assert (simd.LANES, simd.HAS_BFLOAT16) == (16, False)
torch.manual_seed(0)
assert_forms_agree(MDWMamba(4, width=20), torch.randn(8, 1, 150), 2e-4)
"""


def test_the_kernels_on_a_processor_without_wide_vectors():
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [sys.executable, "-c", GENERIC], check=True, env=os.environ | settings, cwd=Path(__file__).parents[2]
    )
