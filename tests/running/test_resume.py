"""Stored predictions, and scoring stored weights again."""

import json

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from small_runs import run_inline

import bearingbench as bb
from bearingbench.records.store import Store, predictions_key, read_results

pytestmark = pytest.mark.usefixtures("tiny_plugin")


def stored(out):
    (run,) = read_results([out]).runs
    with np.load(Store(out).predictions_path(run.id)) as arrays:
        return run, dict(arrays)


def test_predictions_give_the_scores_and_follow_the_weights(manifest, out):
    for snr in (-9, 0):
        run_inline(manifest, out, snr=snr, seeds=1)
    run, arrays = stored(out)
    found = [arrays[predictions_key("white", snr)].argmax(1) == arrays["labels"] for snr in (-9, 0)]
    assert [hits.mean() for hits in found] == [score.accuracy for score in run.evaluations]
    assert all("test" in run.data.recordings[index] for index in arrays["recordings"])
    assert 0 <= arrays["offsets"].min() < arrays["offsets"].max() <= 8192 - 128

    Store(out).put_predictions(run.id, {"stale": np.zeros(1)})
    Store(out).weights_path(run.id).unlink()
    run_inline(manifest, out, snr=3, seeds=1)
    assert stored(out)[1].keys() == {*arrays, predictions_key("white", 3)}


@pytest.mark.parametrize("claims", [[], ["bearings"]])
def test_scores_are_kept_by_bearing_where_bearings_are_held_out(manifest, out, claims):
    header, *rows = manifest.read_text().splitlines()
    manifest.write_text("\n".join([f"{header},bearing", *(f"{row},b{n}" for n, row in enumerate(rows))]))
    protocol = manifest.with_name("protocol.toml")
    protocol.write_text(f'data.manifest = "{manifest.name}"\nsplit = {{kind = "given", claims = {claims}}}')
    run_inline(protocol, out, snr=0, seeds=1)
    assert [counts.bearing for counts in stored(out)[0].evaluations[0].by_bearing] == ["b4", "b5"] * len(
        claims
    )


def as_format_1(out):
    (path,) = out.glob("records/*.json")
    record = json.loads(path.read_text()) | {"later": 1}
    for score in record["evaluations"]:
        score["later"] = 2
    whole = json.loads(json.dumps(record))
    for score in record["evaluations"]:
        del score["auroc"], score["ece"]
    path.write_text(json.dumps(record))
    return path, whole


@pytest.mark.parametrize("model", ["tiny", "ridge"])
def test_rescoring_fills_in_every_level_and_keeps_the_rest(manifest, out, model):
    bb.register_model("ridge")(lambda: RidgeClassifier())
    run_inline(manifest, out, model, snr="-9,0", seeds=1)
    path, whole = as_format_1(out)
    run_inline(manifest, out, model, snr=0, seeds=1)
    assert json.loads(path.read_text()) != whole
    run_inline(manifest, out, model, snr=0, seeds=1, rescore=True)
    assert json.loads(path.read_text()) == whole


def test_rescoring_never_trains_a_network_whose_weights_are_gone(manifest, out):
    run_inline(manifest, out, snr=0, seeds=1)
    path, _ = as_format_1(out)
    before = path.read_text()
    path.with_suffix(".safetensors").unlink()
    with pytest.warns(UserWarning, match="left as it was"):
        run_inline(manifest, out, snr=0, seeds=1, rescore=True)
    assert path.read_text() == before


def test_rescoring_names_the_runs_that_it_must_train(manifest, out):
    run_inline(manifest, out, snr=0, seeds=1)
    with pytest.warns(UserWarning, match="no record in .* for 1 run, which will be trained: .* tiny seed 1"):
        run_inline(manifest, out, snr=0, seeds=2, rescore=True)
