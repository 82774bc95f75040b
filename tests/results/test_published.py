"""The published records open, match today's code, and are what the published tables show."""

import io

import pytest
from matplotlib.image import imread

import bearingbench as bb
from bearingbench.analysis.published import read_published
from bearingbench.base import plot_style
from bearingbench.published import regenerate
from bearingbench.running.request import plan_leaderboard
from bearingbench.running.runner import Runner, RunnerOptions
from bearingbench.training.job import PIPELINE_VERSION
from bearingbench.zoo.registry import model_entry


def test_every_record_opens_whole_and_is_of_todays_models():
    results = read_published()
    assert results.runs and not results.damaged
    for run in results.runs:
        assert run.status == "finished"
        assert run.model_dump_json() + "\n" == (regenerate.RESULTS / "records" / f"{run.id}.json").read_text(
            "utf-8"
        )
        assert run.spec.digest() == run.id
        assert run.spec.model_version == model_entry(run.spec.model).version
        assert run.spec.setting.pipeline_version == PIPELINE_VERSION


def test_tables_claims_and_the_readme_are_not_stale():
    texts = regenerate.texts()
    stale = [
        path.name for path, text in texts.items() if not path.exists() or path.read_text("utf-8") != text
    ]
    assert stale == [], "run `make results`"
    assert set((regenerate.RESULTS / "tables").iterdir()) <= set(texts)


@pytest.mark.parametrize("every", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_figures_are_not_stale(every):
    """One figure of each kind shows a change of code, and the tables show a change of records."""
    paths, kinds = set(), set()
    for path, picture in regenerate.pictures():
        kind = path.name.partition("-")[0]
        if every or kind not in kinds:
            stored, drawn = imread(path), imread(io.BytesIO(plot_style.png(picture.figure)))
            assert stored.shape == drawn.shape, path.name
            assert (abs(stored - drawn).max(axis=2) > 0.25).sum() < 10, path.name  # edges may round otherwise
        paths.add(path)
        kinds.add(kind)
    assert set((regenerate.RESULTS / "figures").iterdir()) == paths, "run `make results`"


@pytest.mark.parametrize("protocol", ["cwru-time", "hitsm-time", "cwru-condition", "machines"])
def test_the_same_command_plans_a_published_run(real_data, protocol):
    runner = Runner(RunnerOptions(data=real_data, device="cpu", seeds=1))
    runs = plan_leaderboard(runner, [protocol], "wdcnn")
    assert {run.id for run in runs} <= {run.id for run in read_published().runs}


def test_a_users_model_stands_beside_the_published_ones(real_data, tiny_plugin, out):
    bb.run(
        "cwru-time", "tiny", seeds=1, data=real_data, runs=out, workers=0, threads=1, track=False, quiet=True
    )
    rows = bb.tables(out, format="markdown", with_published=True).splitlines()
    assert all(
        any(row.startswith(f"| {name}") for row in rows) for name in ("tiny", "WDCNN", "MDW-Mamba", "Swin")
    )
