"""Golden values of the pipeline. If one changes, old records no longer describe it: raise the version."""

import pytest
from small_runs import run_inline
from torch import nn

import bearingbench as bb
from bearingbench.store import read_results
from bearingbench.training.job import PIPELINE_VERSION

# By version: the first and last training loss, the last validation loss, and accuracy at -3 and -6 dB.
GOLDEN = {1: [0.6997, 0.3588, 0.3445, 0.9844, 0.8828]}


def test_a_run_computes_what_its_pipeline_version_did(manifest, out):
    @bb.register_model("smooth", learning_rate=0.01)
    def smooth(num_classes):
        layers = nn.Conv1d(1, 4, 16, 4), nn.Softplus(), nn.AdaptiveAvgPool1d(1), nn.Flatten()
        return nn.Sequential(*layers, nn.Linear(4, num_classes))

    # Fixed training noise comes from NumPy, whose draws are the same on every processor.
    protocol = manifest.with_name("protocol.toml")
    protocol.write_text(f'data.manifest = "{manifest.name}"\ntrain_noise.fresh = false')
    frame = run_inline(protocol, out, "smooth", budget=3200, seeds=1, snr="-3,-6")
    curve = read_results([out]).runs[0].training.curve
    found = [curve[0].train_loss, curve[-1].train_loss, curve[-1].validation_loss, *frame.accuracy]
    assert found == pytest.approx(GOLDEN[PIPELINE_VERSION], abs=2e-3)
