"""What in a plug-in's files decides its version, and the copy of them that a run saves."""

import importlib
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_runs import run_inline, weight_times

import bearingbench as bb
from bearingbench.plugins.loading import load_plugins
from bearingbench.plugins.packing import Packed
from bearingbench.plugins.syntax import meaning
from bearingbench.records.store import Store, read_results
from bearingbench.training.weights import restore_model
from bearingbench.zoo.entry import InputSpec
from bearingbench.zoo.packing import pack
from bearingbench.zoo.registry import model_entry

SHAPE = InputSpec(2, 128, 1000, 1)
TWO_MODELS = """
from torch import nn
import bearingbench as bb

GAIN, WIDTH = 2, 8
DEPTH = 1

class Net(nn.Linear):
    def forward(self, x):
        return super().forward(x.flatten(1)) * GAIN

class Other(nn.Linear):
    depth = DEPTH

@bb.register_model("mine")
def mine(num_classes, window):
    return Net(window, num_classes)

@bb.register_model("other")
def other(num_classes):
    return Other(3, num_classes)
"""
READER = """
import functools, json
from pathlib import Path
import numpy as np
from torch import nn
import bearingbench as bb

HERE = Path(__file__).parent
SETTINGS = json.loads((HERE / "settings.json").read_text())

@functools.cache
def load(name):
    return np.load(HERE / "filters" / name)

@bb.register_model("mine")
def mine(num_classes, window, filters="a.npy"):
    (HERE / "log.txt").write_text("built")
    act = getattr(nn, SETTINGS["act"])
    return nn.Sequential(nn.Flatten(), act(), nn.Linear(window, num_classes, bool(load(filters)[0])))
"""


def version(shape=SHAPE):
    return pack(model_entry("mine"), shape).version


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "my code" / "filters").mkdir(parents=True)
    return tmp_path / "my code" / "mine.py"


@pytest.fixture
def reader(plugin):
    plugin.write_text(READER)
    plugin.with_name("settings.json").write_text('{"act": "ReLU"}')
    for name in ("a.npy", "b.npy"):
        np.save(plugin.parent / "filters" / name, [1])
    return plugin


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("    return Net(", '    """Mine."""\n\n    # a comment\n    return Net(  ', True),
        ("DEPTH = 1", "import math\nDEPTH = 20", True),
        ("Other(3,", "Other(30,", True),
        ("class Other", "if __name__ == '__main__':\n    print(1)\nclass Other", True),
        ("= 2, 8", "= 20, 8", False),
        ("* GAIN", "* GAIN * Other.depth", False),
        ("class Other", "Net.forward = print\nclass Other", False),
    ],
)
def test_only_an_edit_that_can_reach_a_model_changes_its_version(plugin, old, new, is_same):
    versions = []
    for text in (TWO_MODELS, TWO_MODELS.replace(old, new)):
        plugin.write_text(text)
        load_plugins(plugin)
        versions.append(version())
    assert (versions[0] == versions[1]) == is_same
    assert version(InputSpec(3, 256, 500, 2)) == versions[1]


@pytest.mark.parametrize("lookup", ["globals()[name]", "eval(name)", "getattr(sys.modules[__name__], name)"])
def test_a_definition_that_may_be_looked_up_by_name_counts(lookup):
    texts = (f"def block(): return {gain}\ndef build(name): return {lookup}".encode() for gain in (1, 2))
    first, second = (meaning(text, ["build"]) for text in texts)
    assert first != second


@given(st.integers(0, 20), st.text(st.characters(categories=["L", "P", "Zs"])))
def test_a_comment_means_nothing(line, comment):
    lines = TWO_MODELS.split("\n")
    lines[line] += f"  # ({comment})"
    assert meaning("\r\n".join(lines).encode()) == meaning(TWO_MODELS.encode())


def test_a_version_is_the_same_on_every_release_of_python(plugin):
    plugin.write_text(TWO_MODELS)
    load_plugins(plugin)
    assert version() == "11ad9854"


def test_a_docstring_in_a_script_changes_no_version():
    versions = set()
    for docstring in ("", '    """Mine."""\n'):
        exec(TWO_MODELS.replace("    return Net", f"{docstring}    return Net"), {"__name__": "__main__"})
        versions.add(version())
    assert len(versions) == 1


def test_files_read_on_import_or_by_any_options_make_new_runs(manifest, out, reader):
    def run(**options):
        return run_inline(manifest, out, "mine", plugins=reader, snr=0, options={"mine": options}).run[0]

    ids = [run(), run(), run(filters="b.npy")]
    np.save(reader.parent / "filters" / "b.npy", [0])
    ids += [run(), run(filters="b.npy")]
    reader.with_name("settings.json").write_text('{"act": "Sigmoid"}')
    ids.append(run())
    assert [ids.index(run_id) for run_id in ids] == [0, 0, 2, 0, 4, 5]


def test_a_plain_import_gives_the_version_of_a_plugin(reader, monkeypatch):
    monkeypatch.syspath_prepend(reader.parent)
    importlib.import_module("mine")
    imported = pack(model_entry("mine"), SHAPE)
    load_plugins(reader)
    assert sorted(imported.files()) == ["filters/a.npy", "mine.py", "settings.json"]
    assert imported.version == version() == version(InputSpec(3, 128, 1000, 1))


def test_data_files_travel_and_may_not_change_on_the_way(reader):
    load_plugins(reader)
    packed = pack(model_entry("mine"), SHAPE)
    reader.with_name("settings.json").write_text('{"act": "Sigmoid"}')
    with pytest.raises(bb.UserError, match=r"settings\.json.*changed"):
        packed.unpack()
    shutil.rmtree(reader.parent)
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).unpack().builder(2, 8))"
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(packed), capture_output=True)
    assert b"ReLU" in done.stdout, done.stderr


def test_the_saved_copy_restores_a_run_after_an_edit(manifest, out, reader):
    run_inline(manifest, out, "mine", plugins=reader, snr=0, seeds=1)
    (run,) = read_results([out]).runs
    weights, saved = Store(out).weights(run), out / "plugins" / run.spec.model_version / "mine.py"
    reader.with_name("settings.json").write_text('{"act": "Sigmoid"}')
    load_plugins(reader)
    with pytest.raises(bb.UserError, match=f"--plugin '{saved}'"):
        restore_model(run, weights, out)
    load_plugins(saved)
    assert "ReLU" in str(restore_model(run, weights, out))


def test_format_1_runs_gain_seeds_in_their_row_and_then_survive_a_comment(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "released" / "format-1", tmp_path / "copy"))
    plugin, out = Path("stored_net.py"), Path("runs")
    Path("demo.toml").write_text('extends = "demo"\nrecipe.selection = "macro-f1"')

    def run(seeds):
        settings = {"budget": 3200, "window": None, "snr": "clean,0", "precision": "fp32", "plugins": plugin}
        return run_inline("demo.toml", out, "stored-net", seeds=seeds, **settings)

    before, first = weight_times(out), run(1)
    assert weight_times(out) == before
    plugin.write_text(plugin.read_text() + "# a comment\n")
    both = run(2)
    assert len(weight_times(out).items() - before.items()) == 1
    assert set(both.model_version) == set(first.model_version)
    assert bb.diagnose(first.run[0], ["inner-1-1750.npy"], sample_rate=12_000, plugins=plugin).recordings


@pytest.mark.parametrize("is_touched", [False, True])
def test_a_format_1_run_counts_only_if_it_is_younger_than_the_data_files(
    manifest, out, reader, monkeypatch, is_touched
):
    def run():
        return run_inline(manifest, out, "mine", plugins=reader, snr=0, seeds=1).run[0]

    with monkeypatch.context() as patch:
        load_plugins(reader)
        patch.setattr(Packed, "code_version", pack(model_entry("mine"), SHAPE).format_1_version)
        path = out / "records" / f"{run()}.json"
    record = json.loads(path.read_text())
    del record["model"]["code_version"]
    path.write_text(json.dumps(record))
    if is_touched:
        os.utime(reader.with_name("settings.json"), (0, path.stat().st_mtime + 10))
    assert (run() != path.stem) == is_touched
