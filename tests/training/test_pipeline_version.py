"""Golden values of the pipeline. If one changes, old records no longer describe it: raise the version."""

import pytest
import torch
from small_runs import run_inline
from torch import nn

import bearingbench as bb
from bearingbench.protocols.registry import load_protocol
from bearingbench.records.store import read_results
from bearingbench.running.runner import Runner, RunnerOptions
from bearingbench.training.batches import training_batches
from bearingbench.training.job import PIPELINE_VERSION

# By version: the first and last training loss, the last validation loss, and accuracy at -3 and -6 dB.
GOLDEN = {
    1: {
        "macro-f1": [0.6997, 0.3588, 0.3445, 0.9844, 0.8828],
        "playoff": [0.6997, 0.3588, 0.3445, 1.0, 0.9219],
    }
}
# By version: the clean share of fresh training windows, and the deciles 1, 5 and 9 of the others' SNRs.
GOLDEN_FRESH_NOISE = {1: [0.1, -7.2, 0.0, 7.2]}


@pytest.mark.parametrize("selection", GOLDEN[PIPELINE_VERSION])
def test_a_run_computes_what_its_pipeline_version_did(manifest, out, selection):
    @bb.register_model("smooth", learning_rate=0.01)
    def smooth(num_classes):
        layers = nn.Conv1d(1, 4, 16, 4), nn.Softplus(), nn.AdaptiveAvgPool1d(1), nn.Flatten()
        return nn.Sequential(*layers, nn.Linear(4, num_classes))

    # Fixed training noise comes from NumPy, whose draws are the same on every processor.
    protocol = manifest.with_name("protocol.toml")
    protocol.write_text(
        f'data.manifest = "{manifest.name}"\ntrain_noise.fresh = false\nrecipe.selection = "{selection}"'
    )
    frame = run_inline(protocol, out, "smooth", budget=3200, seeds=1, snr="-3,-6")
    curve = read_results([out]).runs[0].training.curve
    found = [curve[0].train_loss, curve[-1].train_loss, curve[-1].validation_loss, *frame.accuracy]
    assert found == pytest.approx(GOLDEN[PIPELINE_VERSION][selection], abs=2e-3)


def test_fresh_batches_have_the_noise_of_their_pipeline_version(manifest):
    """Over so many windows, it does not matter that torch's draws differ between processors."""
    runner = Runner(RunnerOptions(device="cpu", precision="fp32"))
    prepared = runner.prepare(load_protocol(manifest, {"window": 1024}))
    job = runner.plan(prepared, "wdcnn", {})[0].job

    def windows(**changes):
        noise = job.spec.setting.train_noise.model_copy(update=changes)
        setting = job.spec.setting.model_copy(update={"train_noise": noise})
        spec = job.spec.model_copy(update={"setting": setting})
        batches = training_batches(prepared.corpus, job.fold.train, spec, "cpu")
        return (next(batches).windows for _ in range(8192 // setting.recipe.batch_size))

    pairs = zip(windows(), windows(regime="clean"), strict=True)
    correlation = torch.cat([(noisy * clean).mean(-1).flatten() for noisy, clean in pairs]).double()
    noisy = correlation[correlation < 0.9999] ** 2
    snrs = 10 * torch.log10(noisy / (1 - noisy))
    clean_share, *deciles = GOLDEN_FRESH_NOISE[PIPELINE_VERSION]
    assert 1 - len(noisy) / len(correlation) == pytest.approx(clean_share, abs=0.015)
    assert snrs.quantile(torch.tensor([0.1, 0.5, 0.9]).double()).tolist() == pytest.approx(deciles, abs=0.4)
