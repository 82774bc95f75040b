"""Bundles of real runs are retrained, with the same scores."""

import json
import os
import shlex
import shutil
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from small_runs import run_inline, weight_hashes, weight_times
from small_studies import INLINE, MODELS

import bearingbench as bb
from bearingbench import cli
from bearingbench.baselines.cnn_lstm import CNNLSTM
from bearingbench.bundles.archive import write_bundle
from bearingbench.plugins.registries import forget_entries
from bearingbench.records.store import Store, read_results
from bearingbench.training.weights import restore_model
from bearingbench.zoo.registry import MODELS as MODEL_REGISTRY
from bearingbench.zoo.registry import model_entry

RELEASED = Path(__file__).parents[1] / "released" / "format-1"
HERE = {"workers": 0, "quiet": True, "allow_plugins": True}

READS_FILES = """
import json
from pathlib import Path

import numpy as np
from torch import nn

import bearingbench as bb

WIDTH = json.loads((Path(__file__).parent / "settings.json").read_text())["width"]  # from FOLDER/notes.txt


@bb.register_model("filtered")
def filtered(num_classes, taps="FOLDER/usual.npy"):
    convolution = nn.Conv1d(1, WIDTH, len(np.load(taps)), 4)
    return nn.Sequential(convolution, nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(WIDTH, num_classes))


@bb.register_method("flip")
class Flip(bb.Method):
    def augment(self, batch):
        return batch
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(monkeypatch):
    def status_of(*arguments):
        monkeypatch.setattr(sys, "argv", ["bearingbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code or 0

    return status_of


@pytest.fixture
def bundled(tiny_plugin, manifest, out):
    """One run, bundled. This process then knows its model no more."""
    run_inline(manifest, out, snr="clean,-15")
    path = bb.bundle(out, out="paper.zip")
    forget_entries([tiny_plugin.stem])
    return path


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def assert_private(path, folder):
    assert [name for name, content in members(path).items() if folder.name.encode() in content] == []
    assert not [name for name in members(path) if name.endswith((".npy", ".npz", ".safetensors"))]


def edit_record(path, change):
    files = members(path)
    (name,) = (name for name in files if name.startswith("records/"))
    change(record := json.loads(files[name]))
    write_bundle(path, files | {name: json.dumps(record).encode()})


def test_every_kind_of_run_is_identical_and_the_commands_give_the_same_runs(manifest, out, tmp_path, command):
    Path("models.py").write_text(MODELS)
    Path("cut.toml").write_text(
        'model = "net"\n[[variants]]\nlabel = "thin"\noptions = { width = 2 }\n'
        '[[variants]]\nlabel = "quiet"\ntrain_noise = "clean"'
    )
    Path("grid.toml").write_text(
        'models = ["net"]\ngrid = true\n[factors]\nwidth = [2, 4]\nblind = [false, true]'
    )
    settings = INLINE | {"runs": out, "plugins": "models.py"}
    bb.run(manifest, "net,knn", **settings)
    bb.run(manifest, "net", noise="pink", **settings)
    bb.run(manifest, "net", method="mixup", options={"net": {"sizes": [8, 4]}}, **settings | {"threads": 2})
    bb.run(manifest, "bare", train_noise="matched", precision="bf16", **settings)
    bb.ablate("cut.toml", manifest, **settings)
    bb.sensitivity("grid.toml", manifest, **settings)
    Path("random.toml").write_text(
        "trials = 2\n[factors]\nlearning_rate = { low = 0.01, high = 1, log = true }"
    )
    bb.sensitivity("random.toml", manifest, models="net", **settings)
    bb.tune(manifest, "net", trials=2, options={"net": {"width": 2}}, **settings)
    path = bb.bundle(out, out="paper.zip")
    assert_private(path, tmp_path)

    frame = bb.reproduce(path, **HERE)
    assert set(frame.verdict) == {"identical"} and frame.bundled.equals(frame.reproduced)
    assert set(frame.kind) == {"run", "trial", "tuned"} and set(frame.noise) == {"white", "pink"}
    assert weight_hashes(Path("paper-reproduced")) == weight_hashes(out)
    assert bb.tables("paper-reproduced", kind="snr,studies") == bb.tables(out, kind="snr,studies")

    shutil.unpack_archive(path, "unpacked")
    os.chdir("unpacked")
    for recording in manifest.parent.glob("*.npy"):
        shutil.copy(recording, next(Path("data").iterdir()))
    lines = [line for line in Path("README.md").read_text().splitlines() if "--precision" in line]
    before = weight_hashes(out), weight_times(out), len(read_results([out]).studies)
    for line in lines:
        assert (
            command(*shlex.split(line)[1:], "--runs", out, "--workers=0", "--no-track", "--device=cpu") == 0
        )
    assert {line.split()[1] for line in lines} == {"run", "ablate", "sensitivity", "tune"}
    assert (weight_hashes(out), weight_times(out), len(read_results([out]).studies)) == before


def test_a_pruned_trial_stops_where_it_did(manifest, out, monkeypatch):
    Path("models.py").write_text(MODELS)
    monkeypatch.setattr("bearingbench.studies.pruning.MedianRule.__call__", lambda self, curve: True)
    monkeypatch.setattr("bearingbench.studies.tuning.ROUND", 1)
    bb.tune(manifest, "net", trials=2, runs=out, plugins="models.py", **INLINE | {"budget": 1024})
    assert any(run.training.pruned for run in read_results([out]).runs)
    assert set(bb.reproduce(bb.bundle(out, out="a.zip"), **HERE).verdict) == {"identical"}
    assert weight_hashes(Path("a-reproduced")) == weight_hashes(out)


def test_records_of_format_1_take_their_plugin_from_the_user(tmp_path):
    os.chdir(shutil.copytree(RELEASED, tmp_path / "copy"))
    with pytest.warns(UserWarning, match="lacks the file that registers stored-net"):
        bb.bundle(out="bare.zip")
    with pytest.raises(bb.UserError, match="the bundle lacks it"):
        bb.reproduce("bare.zip", **HERE)
    path = bb.bundle(out="old.zip", plugins="stored_net.py")
    frame = bb.reproduce(path, models="stored-net", tolerance=10, **HERE)  # on another processor
    assert frame.verdict.isin(["identical", "close"]).all()
    assert set(weight_hashes(Path("old-reproduced"))) == set(frame.run) and frame.run.nunique() == 6


def test_a_models_earlier_version_restores_and_retrains_with_its_earlier_rate(manifest, out, monkeypatch):
    def paper_form(num_classes, window):
        return CNNLSTM(num_classes, window, convolutions="paper")

    with monkeypatch.context() as patch:
        patch.setattr("bearingbench.baselines.cnn_lstm.paper_form", paper_form, raising=False)
        builder = "bearingbench.baselines.cnn_lstm:paper_form"
        earlier = replace(model_entry("cnn-lstm"), builder=builder, version="1", learning_rate=0.007)
        patch.setitem(MODEL_REGISTRY.entries, "cnn-lstm", earlier)
        run_inline(manifest, out, "cnn-lstm", budget=32, seeds=1, snr="0")
    (run,) = read_results([out]).runs
    assert restore_model(run, Store(out).weights(run)).features[0][0].kernel_size == (1, 2)
    path = bb.bundle(out, out="paper.zip")
    readme = members(path)["README.md"].decode()
    assert 'convolutions="paper"' in readme and "learning_rate=0.007" in readme
    with pytest.warns(UserWarning, match="new ids"):
        assert set(bb.reproduce(path, **HERE).verdict) == {"identical"}


def test_paths_and_possible_recordings_stay_out(manifest, out, tmp_path):
    folder = tmp_path / "my code"
    folder.mkdir()
    (folder / "filters.py").write_text(READS_FILES.replace("FOLDER", str(folder)))
    (folder / "settings.json").write_text('{"width": 3}')
    np.save(folder / "usual.npy", np.ones(8))
    np.save(tmp_path / "other.npy", np.ones(16))
    header, *rows = manifest.read_text().splitlines()
    manifest.write_text("\n".join([header, *(f"{manifest.parent}/{row}" for row in rows)]))
    options = {"filtered": {"taps": str(tmp_path / "other.npy")}}
    run_inline(
        manifest, out, "filtered", plugins=folder / "filters.py", options=options, method="flip", snr=0
    )
    with pytest.warns(UserWarning) as caught:
        path = bb.bundle(out, out="paper.zip")
        bb.bundle(out, out="whole.zip", include="*.npy")
    assert any("other.npy" in str(warning.message) for warning in caught)
    assert_private(path, tmp_path)

    moved = manifest.parent.rename(tmp_path / "moved")
    with pytest.raises(bb.UserError, match=r"reads .*\.npy, which the bundle leaves out"):
        bb.reproduce(path, data=moved, **HERE)
    with pytest.warns(UserWarning, match="new ids"):
        assert list(bb.reproduce("whole.zip", data=moved, **HERE).verdict) == ["identical"]
        for file in (folder / "usual.npy", tmp_path / "other.npy"):
            shutil.move(file, moved)
        shutil.rmtree(folder)
        assert list(bb.reproduce(path, data=moved, **HERE).verdict) == ["identical"]


def test_folds_that_name_absolute_paths_follow_the_recordings(tiny_plugin, manifest, out, tmp_path):
    header, *rows = (line.replace(",split", ",condition") for line in manifest.read_text().splitlines())
    Path("rig.csv").write_text("\n".join([header, *(f"{manifest.parent}/{row}" for row in rows)]))
    folds = f'[["{manifest.parent}/test-*"]]'
    Path("rig.toml").write_text(f'extends = "rig.csv"\n[split]\nkind = "condition"\nfolds = {folds}')
    run_inline("rig.toml", out, snr=0)
    assert_private(path := bb.bundle(out, out="paper.zip"), tmp_path)
    with pytest.warns(UserWarning, match="new ids"):
        assert list(bb.reproduce(path, **HERE).verdict) == ["identical"]
        moved = manifest.parent.rename(tmp_path / "moved")
        assert list(bb.reproduce(path, out="again", data=moved, **HERE).verdict) == ["identical"]


def test_code_runs_only_when_allowed_and_only_its_folder_is_written(bundled, tmp_path, command, capsys):
    def outside():
        roots = (tmp_path, Path(os.environ["BEARINGBENCH_CACHE"]))
        files = (path for root in roots for path in root.rglob("*") if "paper-reproduced" not in path.parts)
        return {path: path.stat().st_mtime_ns for path in files}

    before = outside()
    assert command("reproduce", bundled) == 2
    assert "--allow-plugins" in capsys.readouterr().err and not Path("paper-reproduced").exists()
    assert command("reproduce", bundled, "--allow-plugins", "--workers=0") == 0
    assert "2 scores: 2 identical." in capsys.readouterr().out
    assert outside() == before and "tiny" not in bb.list_models() and Path.cwd() == tmp_path

    trained = weight_times(Path("paper-reproduced"))
    bb.reproduce(bundled, **HERE)
    assert weight_times(Path("paper-reproduced")) == trained


def test_a_folder_with_other_work_is_refused(bundled, out):
    for taken in (out, bundled):
        with pytest.raises(bb.UserError, match="holds other work"):
            bb.reproduce(bundled, out=taken, **HERE)


@pytest.mark.parametrize(("drop", "verdict", "status"), [(0.01, "close", 0), (0.03, "different", 1)])
def test_the_status_tells_a_score_that_differs(bundled, command, capsys, drop, verdict, status):
    edit_record(bundled, lambda run: (own := run["evaluations"][0]).update(accuracy=own["accuracy"] - drop))
    assert command("reproduce", bundled, "--allow-plugins", "--workers=0") == status
    assert f"1 {verdict}" in capsys.readouterr().out.splitlines()[-1]
    assert command("reproduce", bundled, "--allow-plugins", "--workers=0", "--tolerance=0") == 1


def test_other_data_is_named_before_anything_trains(bundled, manifest, tmp_path):
    copy = shutil.copytree(manifest.parent, tmp_path / "copy")
    np.save(copy / "test-0.2.npy", np.load(copy / "test-0.2.npy") * 1.01)
    (copy / manifest.name).write_text(
        manifest.read_text().replace("validation-1.5.npy,high", "validation-1.5.npy,low")
    )
    with pytest.raises(bb.UserError) as refusal:
        bb.reproduce(bundled, data=copy, **HERE)
    assert str(refusal.value).splitlines()[1:] == [
        "  validation-1.5.npy has the label 'low', not 'high'",
        "  test-0.2.npy has other samples",
    ]
    (copy / manifest.name).unlink()  # the bundle's own stands in
    (copy / "train-1.5.npy").unlink()
    with pytest.raises(bb.UserError, match=r"do not exist: train-1\.5\.npy"):
        bb.reproduce(bundled, data=copy, **HERE)
    assert not Path("paper-reproduced/records").exists()


def test_runs_on_a_partial_copy_go_without_the_same_recordings(tiny_plugin, manifest, out):
    manifest.write_text(manifest.read_text() + "\nlate.npy,low,1000,train")
    run_inline(manifest, out, allow_partial=True, snr=0)
    path = bb.bundle(out, out="paper.zip")
    np.save(manifest.parent / "late.npy", np.random.default_rng(1).standard_normal(8192))
    assert list(bb.reproduce(path, **HERE).verdict) == ["identical"]


@pytest.mark.parametrize(
    "change",
    [
        lambda run: run.update(id="../../escaped"),
        lambda run: run["spec"]["setting"].update(fingerprint="../escaped"),
        lambda run: run["spec"].update(fold=7),
        lambda run: run["environment"].update(threads=10**6),
        lambda run: run["evaluations"][0].update(confusion=[[1], [1, 2]]),
        lambda run: run["evaluations"][0].update(auroc="high"),
        lambda run: run["spec"].update(model="../escaped", model_version="../escaped"),
        lambda run: run["protocol"].update(data=3),
        lambda run: run["protocol"]["data"].update(manifest=".."),
    ],
)
def test_a_damaged_record_is_refused(bundled, change, tmp_path):
    edit_record(bundled, change)
    with pytest.raises(bb.UserError):
        bb.reproduce(bundled, out="deep/er/new", **HERE)
    assert not [*tmp_path.rglob("escaped*")]


def test_a_reviewer_can_tell_settings_apart_and_is_told_what_to_bring(
    tiny_plugin, manifest, out, monkeypatch, tmp_path, command, capsys
):
    np.save("shop.npy", np.random.default_rng(0).standard_normal(100_000))
    run_inline(manifest, out, snr=0, window=512)
    run_inline(manifest, out, snr=0, window=256)
    run_inline(manifest, out, snr=0, window=256, noise="shop.npy,rate=48000")
    with pytest.warns(UserWarning, match="hand over shop.npy,rate=48000 with"):
        readme = members(bb.bundle(out, out="paper.zip"))["README.md"].decode()
    assert "the noise in shop.npy" in readme and readme.count("\n- ") == 1
    Path("shop.npy").unlink()
    monkeypatch.setenv("BEARINGBENCH_CACHE", str(tmp_path / "another-machine"))
    with pytest.raises(bb.UserError, match="a bundle holds no recordings"):
        bb.reproduce("paper.zip", **HERE)
    with pytest.warns(UserWarning, match="not reproduced"):
        assert (
            command("reproduce", "paper.zip", "--allow-plugins", "--workers=0", "--data", manifest.parent)
            == 1
        )
    lines = capsys.readouterr().out.splitlines()
    assert command("list", "runs", "--runs", out) == 0 and "(window 512)" in capsys.readouterr().out
    assert [line.split()[-2] for line in lines if "shop.npy" in line] == ["–"]
    assert any("window 512" in line for line in lines) and any("window 256" in line for line in lines)
