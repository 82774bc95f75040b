"""Costs that are timed together: by `run`, and by `profile --runs`."""

import pytest
import typer
from small_runs import run_inline
from typer.testing import CliRunner

import bearingbench as bb
from bearingbench.cli.profile import profile
from bearingbench.plugins.loading import load_plugins
from bearingbench.records.store import read_results

PLUGIN = """
import torch, bearingbench as bb
from sklearn.tree import DecisionTreeClassifier

@bb.register_model("line")
class Line(torch.nn.Linear):
    def __init__(self, num_classes, window):
        super().__init__(window, num_classes)

    def forward(self, x):
        return super().forward(x[:, 0])

@bb.register_model("branchy")
class Branchy(Line):
    def forward(self, x):
        return super().forward(x if x.max() > 0 else -x)

@bb.register_model("tree")
def tree():
    return DecisionTreeClassifier(max_depth=2)
"""


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.setattr("bearingbench.cost.latency.ROUNDS", 1)
    (tmp_path / "timed.py").write_text(PLUGIN)
    load_plugins([tmp_path / "timed.py"])


def command(*arguments):
    app = typer.Typer()
    app.command()(profile)
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout


def passes(out):
    costs = sorted(read_results([out]).costs, key=lambda cost: cost.timing_pass)
    times = dict.fromkeys(cost.timing_pass for cost in costs)
    return [{cost.model: cost for cost in costs if cost.timing_pass == time} for time in times]


def test_a_model_that_is_added_is_timed_with_those_of_its_command(manifest, out):
    run_inline(manifest, out, "line")
    run_inline(manifest, out, "tree")
    assert "another pass" in bb.tables(out)
    for _ in range(2):
        run_inline(manifest, out, "line,tree,branchy")
    assert [set(costs) for costs in passes(out)] == [{"line"}, {"tree"}, {"line", "tree", "branchy"}]
    assert "another pass" not in bb.tables(out)
    assert not any(cost.onnx_latency_ms for cost in read_results([out]).costs)


def test_a_model_whose_cost_fails_leaves_the_others_theirs(manifest, out, monkeypatch):
    monkeypatch.setattr("bearingbench.training.learners.Estimator.timed_model", lambda _: 1 / 0)
    run_inline(manifest, out, "tree,line")
    assert [set(costs) for costs in passes(out)] == [{"line"}]


def test_one_command_times_a_store_together_and_in_onnx_runtime(manifest, out):
    pytest.importorskip("onnxscript")
    run_inline(manifest, out, "line")
    run_inline(manifest, out, "tree,branchy")
    assert "does not export to ONNX" in command("--runs", out, "--device", "cpu")
    first, _, last = passes(out)
    assert {name: bool(cost.onnx_latency_ms) for name, cost in last.items()} == {
        "line": True,
        "branchy": False,
        "tree": False,
    }
    assert (last["line"].cost_key, last["line"].macs) == (first["line"].cost_key, first["line"].macs)
    table = bb.tables(out, kind="cost")
    assert "ONNX, ms" in table and "another pass" not in table and "profile --runs" not in table


def test_networks_are_timed_without_their_recordings(manifest, out):
    run_inline(manifest, out, "line,tree")
    manifest.unlink()
    assert "is left out" in command("--runs", out, "--no-onnx")
    assert set(passes(out)[-1]) == {"line"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["line", "--runs", "."], "the records decide"),
        (["--window", 64, "--runs", "."], "the records decide"),
        (["--with-published"], "name their folder with --runs"),
        (["--runs", "nowhere"], "No records in"),
    ],
)
def test_mistakes_are_explained(arguments, message):
    with pytest.raises(bb.UserError, match=message):
        command(*arguments)
