import importlib
import json
from pathlib import Path

import pandas as pd
import pytest

import gym_features as gf


def stored_files():
    return sorted(Path("out").glob("store/*/*.jsonl"))


def finals(result):
    return {row["seed"]: row["final_return"] for row in result.runs() if row["phase"] == "final"}


def test_pandas_reads_the_runs_with_their_curves_settings_and_versions(climb):
    climb(a={"skill": 2})
    runs = pd.concat(pd.read_json(path, lines=True) for path in stored_files())
    assert sorted(runs.seed) == [0, 1, 2, 3, 4]
    run = runs.iloc[0]
    assert (run.format, run.version) == ("gym-features results", 2)
    assert (run.steps, run.returns) == ([25, 50, 75, 100], [0.5, 1, 1.5, 2])
    assert run.settings["agent_settings"] == {"skill": 2}
    assert run.versions["gymnasium"] == importlib.import_module("gymnasium").__version__


def test_more_seeds_extend_a_result(climb):
    agent = {"luck": 1, "log": "log"}
    assert [climb(seeds, a=agent).executed for seeds in (3, 3, 5, 2)] == [3, 0, 2, 0]
    assert [line.split()[0] for line in Path("log").read_text().splitlines()] == list("01234")
    assert finals(climb(5, a=agent)) == finals(climb(5, "fresh", a=agent))
    assert list(finals(climb([4, 1], a=agent))) == [4, 1]


@pytest.mark.parametrize(
    "change",
    [
        {"a": {"skill": 3}},
        {"top": {"steps": 200}},
        {"top": {"episodes": 3}},
        {"top": {"envs": {"echo": {"id": "compare_toys:Echo-v0", "arguments": {"noise": 1}}}}},
    ],
)
def test_changed_settings_share_no_runs_and_lose_none(climb, change):
    before = climb(a={}).runs()
    changed = climb(**{"a": {}} | change)
    assert changed.executed == len(changed.runs()) == 5
    back = climb(a={})
    assert (back.executed, back.runs()) == (0, before)


def test_names_and_spelling_are_not_settings(climb):
    assert climb(a={"skill": 2}, twin={"skill": 2}).executed == 5
    assert climb(b={"skill": 2.0}, top={"threshold": 1}).executed == 0


def test_an_interrupted_experiment_can_be_reported_and_finished(climb):
    agents = {"a": {}, "b": {"trouble": "interrupt"}, "c": {"skill": [1, 2]}}
    Path("trouble").touch()
    with pytest.raises(KeyboardInterrupt):
        climb(**agents)
    partial = str(gf.report("out"))
    assert all(words in partial for words in ("0 + 5 missing", "still searching", "are missing"))
    Path("trouble").unlink()
    assert climb(**agents).executed == 20  # all but a's
    assert "missing" not in str(gf.report("out"))


def test_failed_runs_are_repeated_only_on_request(climb):
    agent = {"trouble": "file", "every": 2}
    Path("trouble").touch()
    assert climb(a=agent)["echo", "a"].statuses == {"ok": 2, "failed": 3}
    Path("trouble").unlink()
    assert climb(a=agent).executed == 0
    retried = climb(a=agent, options={"retry_failed": True})
    assert (retried.executed, retried["echo", "a"].statuses) == (3, {"ok": 5})


def test_a_damaged_file_is_named_and_its_runs_are_made_again(climb):
    before = finals(climb(a={"luck": 1}))
    victim = stored_files()[0]
    victim.write_bytes(victim.read_bytes()[:100])
    with pytest.warns(UserWarning, match=victim.name):
        assert finals(climb(a={"luck": 1})) == before


@pytest.mark.parametrize("pattern", ["plan.json", "store/*/0-*.jsonl"])
def test_a_newer_format_is_refused(climb, pattern):
    climb(1, a={})
    (path,) = Path("out").glob(pattern)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 3}))
    with pytest.raises(ValueError, match="newer gym-features"):
        gf.report("out")


@pytest.mark.parametrize("name", ["runs.csv", "curves.csv", "report.html", "plan.json"])
def test_other_files_in_the_folder_are_not_overwritten(climb, name):
    Path(name).write_text("mine")
    with pytest.raises((FileExistsError, ValueError), match="not written by compare"):
        climb(out=".", a={})
    assert Path(name).read_text() == "mine"


def test_the_first_format_still_opens():
    task = {"name": "t", "id": "Gone-v0", "arguments": {}, "steps": 10, "threshold": None}
    entry = {"env": "t", "agent": "a", "coding": "", "kind": "gone:Agent", "axes": []}
    header = {"format": "gym-features results", "version": 1}
    plan = {
        "name": "old",
        "seeds": [0],
        "baseline": None,
        "tasks": [task | {"judging": {"episodes": 1, "checkpoints": 1, "checkpoint_episodes": 1}}],
        "entries": [entry | {"candidates": [{"key": "abc", "parameters": {"x": 1}}]}],
    }
    run = {"seed": 0, "status": "ok", "error": "", "final_return": 4}
    curve = {"steps": [10], "seconds": [0.5], "returns": [4]}
    Path("out/store/abc").mkdir(parents=True)
    Path("out/plan.json").write_text(json.dumps(header | plan))
    Path("out/store/abc/0-0.jsonl").write_text(json.dumps(header | run | curve))
    assert finals(gf.report("out")) == {0: 4}


def test_a_contender_may_run_on_only_the_first_seeds(climb):
    lucky = {"luck": 1}
    result = climb(8, few=lucky | {"seeds": 5}, many=lucky, grid={"skill": [1, 2], "seeds": 2})
    few, many = result["echo", "few"], result["echo", "many"]
    assert (few.statuses, many.statuses) == ({"ok": 5}, {"ok": 8})
    assert few.returns == {seed: many.returns[seed] for seed in range(5)}
    assert (result.executed, result.plan.run_count) == (8 + 3 * 2, 5 + 8 + 3 * 2)
    assert "2 to 8 seeds" in str(gf.report("out"))
    assert climb(8, options={"seeds": 3}, few=lucky | {"seeds": 5}).plan.run_count == 3
    with pytest.raises(ValueError, match=r"share of the seeds.* 8"):
        climb(8, a={"seeds": 9})
