import json
import re
import shutil
import sys

import made_records
import numpy as np
import pytest
import torch
from made_networks import stored_network

from bearingbench.api import deploy
from bearingbench.base.errors import UserError
from bearingbench.deploy.card import card_of
from bearingbench.deploy.classifiers import Classifier, find_weights, onnx_classifier
from bearingbench.protocols.noise import standardise
from bearingbench.records.store import Store
from bearingbench.zoo import registry
from bearingbench.zoo.catalog import BUILT_IN

onnx = pytest.importorskip("onnx")

# Channels and window. The exporter traces a recurrence step by step, so those get short windows.
QUICK = {"specnet": (3, 1024), "mdw-mamba": (1, 64), "mom-masa-lstm": (1, 32), "cnn-lstm": (1, 64)}
EXPORTS = [
    *((name, *shape) for name, shape in QUICK.items()),
    *(
        pytest.param(entry.name, channels, 1024, marks=pytest.mark.slow)
        for entry in BUILT_IN
        for channels in (1, 3)
        if entry.name not in ("envelope-rf", "quant") and not entry.needs
    ),
]
PLUGIN = """
import torch
import bearingbench as bb

@bb.register_model("mine")
class Mine(torch.nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.head = torch.nn.Linear(1024, num_classes)

    def forward(self, x):
        y = self.head(x[:, 0])
        return {result}
"""


def load(path):
    return onnx_classifier(path.read_bytes(), path, threads=1)


@pytest.fixture(scope="module", autouse=True)
def brief_timing():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bearingbench.cost.latency.ROUNDS", 1)
        yield


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    run, _ = stored_network(folder, "wdcnn", options={"adabn": True}, facts={"sees_test_inputs": True})
    return deploy.export(run.id[:6], folder / "model.onnx", runs=folder)


@pytest.fixture
def plugin_run(tmp_path, monkeypatch):
    """Stores a run of a plug-in that returns the given expression, and then forgets the plug-in."""
    from bearingbench.plugins.loading import load_plugins

    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(registry.MODELS, "entries", dict(registry.MODELS.entries))

    def store(result):
        file = tmp_path / "deployed_net.py"
        file.write_text(PLUGIN.format(result=result))
        load_plugins([file])
        run, _ = stored_network(tmp_path, "mine")
        del registry.MODELS.entries["mine"]
        return run, file

    yield store
    sys.modules.pop("deployed_net", None)


@pytest.mark.parametrize(("name", "channels", "window"), EXPORTS)
def test_a_network_matches_pytorch_at_any_batch_size(name, channels, window, tmp_path, capfd):
    run, network = stored_network(tmp_path, name, channels, window=window)
    result = deploy.export(run.id, tmp_path / "out" / "model.onnx", runs=tmp_path)
    assert capfd.readouterr() == ("", "")
    assert result.difference <= 1e-4 and 0 < result.latency_ms <= result.latency_p95_ms

    model, generator = load(result.path), np.random.default_rng(7)
    for batch in (1, 2, 5):
        windows = 3 + generator.standard_t(4, (batch, channels, window)).astype(np.float32)
        with torch.no_grad():
            expected = network(torch.from_numpy(standardise(windows))).numpy()
        np.testing.assert_allclose(model.logits(windows), expected, atol=1e-4, rtol=0)
    assert np.ptp(expected, axis=0).max() > 1e-3  # or any input would pass

    assert list(result.path.parent.iterdir()) == [result.path]
    assert not re.search(rb"\.py\W+line|site-packages|stack_trace", result.path.read_bytes())
    onnx.checker.check_model(result.path)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(entry.name, marks=pytest.mark.slow if entry.name == "ordernet" else ())
        for entry in BUILT_IN
        if entry.needs
    ],
)
def test_a_built_in_model_exports_with_the_facts_that_it_needs(name, tmp_path):
    run, _ = stored_network(tmp_path, name, window=12_000, classes=("healthy", "inner", "outer"))
    result = deploy.export(run.id, tmp_path / "model.onnx", runs=tmp_path)
    assert result.card.needs == ("rpm", "orders") and result.difference <= 1e-4


@pytest.mark.parametrize(("gain", "offset"), [(2**-14, 0), (2**14, 0), (1, 4096), (2**-14, -0.25)])
def test_unit_and_offset_do_not_matter(exported, gain, offset):
    model = load(exported.path)
    windows = np.random.default_rng(1).integers(-999, 999, (3, 1, 1024)).astype(np.float32) / 512
    np.testing.assert_allclose(model.logits(windows * gain + offset), model.logits(windows), atol=1e-5)


def test_every_flat_window_is_a_window_of_zeros(exported):
    logits = load(exported.path).logits(np.float32([0, 0.1, -1e4 / 3, 1e-4])[:, None, None].repeat(1024, -1))
    assert np.isfinite(logits).all()
    np.testing.assert_allclose(logits, logits[[0] * 4], atol=1e-6)


def test_the_file_describes_itself(exported):
    metadata = {entry.key: entry.value for entry in onnx.load(exported.path).metadata_props}
    assert json.loads(metadata["classes"]) == list(made_records.CLASSES)
    assert [json.loads(metadata[key]) for key in ("sample_rate", "window", "channels")] == [12_000, 1024, 1]
    assert (metadata["protocol"], metadata["audit"]) == ("rig-time", "no shared samples")
    assert (metadata["simulated"], metadata["test_accuracy"]) == ("false", "90.0% (6 dB)")
    assert metadata["train_noise"].startswith("mixed (white, -9 to 9 dB")
    assert load(exported.path).card == exported.card
    assert metadata["bearingbench_format"] == "1"
    assert "on rig-time, split by time, in white noise: 90.0% (6 dB)" in str(exported)
    assert "cannot tell whether a recording is like its training data" in str(exported)


def test_an_adabn_run_says_that_it_does_not_adapt(exported):
    assert "does not adapt to your recordings" in str(exported)
    assert "does not adapt to your recordings" in str(load(exported.path).card)


def test_a_plug_in_exports_once_its_file_is_named(plugin_run, tmp_path):
    run, file = plugin_run("y / (x.abs().amax(2) + 1e-12) * x.abs().amax(2)")  # flat windows need the 1e-12
    with pytest.raises(UserError, match="--plugin"):
        deploy.export(run.id, tmp_path / "mine.onnx", runs=tmp_path)
    deploy.export(run.id, tmp_path / "mine.onnx", runs=tmp_path, plugins=[file])
    assert str(tmp_path).encode() not in (tmp_path / "mine.onnx").read_bytes()


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("y + 3e-4 * torch.onnx.is_in_onnx_export()", "differ from PyTorch's by 3.0e-04"),
        ("y * torch.nan", "differ from PyTorch's by nan"),
        ("y if x.sum() > 0 else -y", "data-dependent"),
        ("y if len(x) == 2 else y + 0", "does not export"),
    ],
)
def test_a_failed_export_leaves_the_folder_as_it_was(plugin_run, tmp_path, result, cause, capfd):
    run, file = plugin_run(result)
    out = tmp_path / "out" / "mine.onnx"
    out.parent.mkdir()
    out.write_text("an earlier export")
    with pytest.raises(UserError, match=cause):
        deploy.export(run.id, out, runs=tmp_path, plugins=[file])
    assert list(out.parent.iterdir()) == [out] and out.read_text() == "an earlier export"
    assert capfd.readouterr() == ("", "")


def test_the_check_finds_a_fault_at_one_scale_or_batch_size():
    from bearingbench.deploy.export import check

    card = card_of(made_records.run())
    original = Classifier(card, lambda x: np.zeros((len(x), 4)))
    assert check(original, original) == 0
    for at_fault in (
        lambda x: np.abs(x.mean(-1)) > 50 * x.std(-1) + 1,
        lambda x: x.std(-1) > 1000,
        lambda x: np.abs(x).max(-1) < 0.01,
        lambda x: np.ptp(x, -1) == 0,
        lambda x: len(x) == 1,
    ):
        with pytest.raises(ArithmeticError):
            check(Classifier(card, lambda x, wrong=at_fault: original.logits(x) + wrong(x)), original)


def test_a_run_is_found_by_id_prefix_or_file(tmp_path):
    run, _ = stored_network(tmp_path, "wdcnn")
    weights = Store(tmp_path).weights_path(run.id)
    for suffix in (".json", ".safetensors"):
        shutil.copy(weights.with_suffix(suffix), tmp_path / f"best{suffix}")
    for name in (run.id, run.id[:4], weights, weights.with_suffix(".json"), tmp_path / "best.safetensors"):
        assert find_weights(name, tmp_path)[:2] == (run, weights.read_bytes())

    for name, folder, message in (
        ("zzz", tmp_path, "list runs"),
        ("", tmp_path, "is not a run"),
        ("take.wav", tmp_path, "is not a run"),
        ("model.onx", tmp_path, "also takes an .onnx file"),
        (tmp_path / "other.safetensors", tmp_path, "No record at"),
        (run.id, tmp_path / "elsewhere", "--runs"),
    ):
        with pytest.raises(UserError, match=message):
            find_weights(name, folder)


def test_a_run_without_its_weights_is_refused(tmp_path):
    def refusal(run):
        with pytest.raises(UserError) as caught:
            deploy.export(run.id, tmp_path / "model.onnx", runs=tmp_path)
        return str(caught.value)

    failed, forest = made_records.run(error="out of memory\nTraceback"), made_records.run("envelope-rf")
    store = Store(tmp_path)
    store.put(failed)
    store.put(forest)
    assert "failed (out of memory)" in refusal(failed)
    assert "scikit-learn" in refusal(forest)

    run, _ = stored_network(tmp_path, "wdcnn")
    store.weights_path(run.id).write_bytes(b"other weights")
    assert "differ from those that it recorded" in refusal(run)
    store.weights_path(run.id).unlink()
    assert "are missing" in refusal(run)
    assert not (tmp_path / "model.onnx").exists()


def test_out_must_be_an_onnx_file(exported):
    folder = exported.path.parent
    for out in (folder, Store(folder).weights_path(exported.card.run)):
        with pytest.raises(UserError, match=r"ending in \.onnx"):
            deploy.export(exported.card.run, out, runs=folder)


def test_a_missing_extra_is_named(exported, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UserError, match=r"pip install .\.\[onnx\]"):
        deploy.export(exported.card.run, exported.path, runs=exported.path.parent)
    with pytest.raises(UserError, match=r"pip install .\.\[onnx\]"):
        deploy.diagnose(exported.path, "take.wav")


def test_a_file_cut_off_anywhere_is_refused(exported):
    content = exported.path.read_bytes()
    for length in (0, 1, len(content) // 2, *range(len(content) - 500, len(content), 3)):
        with pytest.raises(UserError, match="cut off"):
            onnx_classifier(content[:length], "model.onnx", threads=1)


@pytest.mark.parametrize(
    ("metadata", "message"), [({}, "not from `bearingbench export`"), ({"bearingbench_format": "3"}, "newer")]
)
def test_a_file_that_is_not_ours_is_refused(exported, metadata, message):
    model = onnx.load(exported.path)
    onnx.helper.set_model_props(model, metadata)
    with pytest.raises(UserError, match=message):
        onnx_classifier(model.SerializeToString(), "model.onnx")
