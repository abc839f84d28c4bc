import csv
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.texts, self.addresses = set(), [], []
        self.feed(Path("out/report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def test_the_figures_of_known_agents(climb):
    result = climb(6, top={"threshold": 2}, slow={"skill": 1}, fast={"skill": 4})
    fast, slow = result.results[0].standings
    assert (fast.entry.agent, fast.mean, fast.interquartile_mean) == ("fast", (4, 4, 4), (4, 4, 4))
    assert fast.curve.steps.tolist() == [25, 50, 75, 100]
    assert fast.curve.returns.mean.tolist() == [1, 2, 3, 4]
    assert fast.reach[:2] == (6, 50)
    assert slow.reach == (0, np.inf, np.inf)
    assert slow.difference[:2] == ((-3, -3, -3), "worse")
    assert re.search(r"slow +6 +1 \(1 to 1\) .* 0 of 6 +worse", str(result))


def test_a_result_explains_itself_to_someone_exploring_it(climb):
    result = climb(2, top={"agents": {7: {"agent": "compare_toys:Climber"}}})
    assert "0.25" in str(result["echo", "7"].curve.returns)
    with pytest.raises(KeyError, match=r"There are: .*echo.*7"):
        result["7"]


def test_a_baseline_takes_the_leaders_place(climb):
    result = climb(top={"baseline": "slow"}, slow={"skill": 1}, fast={"skill": 4})
    assert result["echo", "fast"].difference[:2] == ((3, 3, 3), "better")


def test_contenders_meet_the_same_episodes_and_seeds_meet_different_ones(climb):
    noisy = {"envs": {"echo": {"id": "compare_toys:Echo-v0", "arguments": {"noise": 100}}}}
    result = climb(top=noisy, a={"skill": 1}, b={"skill": 2})
    assert len(set(result["echo", "a"].returns.values())) == 5
    assert result["echo", "a"].difference.estimate == pytest.approx((-1, -1, -1))


def test_it_says_when_the_seeds_are_too_few(climb):
    assert "use at least 5" in str(climb(3, a={}, b={"skill": 9}))
    result = climb(8, a={"luck": 1}, b={"luck": -1, "skill": 1.2})
    assert re.search(r"too few seeds to tell \(about \d+ would\)", str(result))
    assert any("too few seeds to tell" in text for text in Page().texts)


def test_a_grids_winner_is_judged_on_seeds_that_did_not_choose_it(climb):
    standing = climb(a={"luck": [-9, 1, 9], "skill": [1, 2]})["echo", "a"]
    table = pd.read_csv("out/runs.csv")
    search, final = table[table.phase == "search"], table[table.phase == "final"]
    means = search.groupby(["luck", "skill"]).final_return.mean()
    assert (len(search), final.seed.tolist()) == (30, [0, 1, 2, 3, 4])
    assert not set(search.seed) & set(final.seed)
    assert set(zip(final.luck, final.skill, strict=True)) == {means.idxmax()}
    assert standing.mean.mean == pytest.approx(final.final_return.mean())
    assert standing.mean.mean != pytest.approx(means.max())
    best = {value: score.estimate.mean for value, score in standing.search.sensitivity("luck")}
    assert best == pytest.approx(means.groupby("luck").max().to_dict())


def test_a_setting_that_diverges_does_not_win_on_its_survivors(climb):
    result = climb(a={"trouble": "diverge", "every": [2, 7**9], "luck": 1})
    assert result["echo", "a"].chosen.parameters["every"] == 7**9
    assert "a, in its search: 3 runs diverged. Too steep." in str(result)
    assert "all failed" in str(climb(a={"trouble": "diverge", "skill": [1, 2]}))


@pytest.mark.parametrize(
    ("trouble", "status", "error"),
    [
        ("diverge", "diverged", "Too steep."),
        ("nan", "failed", "nan"),
        ("exit", "failed", "SystemExit: 3"),
        ("greed", "failed", "over the budget"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*NaN")
def test_a_failed_run_is_shown_and_counts_as_the_worst(climb, trouble, status, error):
    result = climb(4, a={"skill": 8, "trouble": trouble, "every": 4}, b={"skill": 4})
    standing = result["echo", "a"]
    assert standing.returns == {0: 1, 1: 8, 2: 8, 3: 8}  # b's first checkpoint is the worst seen
    assert standing.curve.returns.mean.tolist() == [2, 4, (1 + 3 * 6) / 4, (1 + 3 * 8) / 4]
    assert f"3 + 1 {status}" in str(result)
    assert any(error in text for text in Page().texts)
    row = pd.read_csv("out/runs.csv").query("agent == 'a'").iloc[0]
    assert (row.status, row.steps, np.isnan(row.final_return)) == (status, 50, True)


@pytest.mark.parametrize(
    "name", ["<script>alert(1)</script>", '=SUM(1,"2")', "[/bold] $\\frac$ 名前 &amp;", "@a\x1b[2J"]
)
def test_names_stay_text(climb, name):
    envs = {name: {"id": "compare_toys:Echo-v0"}, "other": {"id": "compare_toys:Echo-v0"}}
    result = climb(2, top={"envs": envs}, **{name: {"trouble": [name, "other"]}, "b": {}})
    page = Page()
    assert name in page.texts
    assert "script" not in page.tags
    assert name.replace("\x1b", " ") in str(result)
    with Path("out/runs.csv").open(encoding="utf-8", newline="") as file:
        row = next(csv.DictReader(file))
    cell = f"'{name}" if name[0] in "=@" else name
    assert [row["env"], row["agent"], row["trouble"]] == [cell] * 3


def test_the_page_is_whole_and_stays_small_for_a_large_grid(climb, charts):
    grid = {"skill": list(range(20)), "luck": [0, 1]}
    climb(1, top={"threshold": 1}, a=grid, **{f"b{n}": {"skill": n} for n in range(12)})
    page = Page()
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    text = " ".join(page.texts)
    for part in ("Learning curves", "Interquartile mean", "Paired differences", "Time to a return"):
        assert part in text
    for limit in ("best 10 are drawn", "15 of 20 values", "best 15 of 40 combinations"):
        assert limit in text
    assert Path("out/report.html").stat().st_size < 200_000


@pytest.mark.parametrize("skill", [1, 50])
def test_failures_never_raise_a_rank(climb, skill):
    crashing = {"trouble": "exit", "every": 2, "skill": skill}
    envs = {name: {"id": "compare_toys:Echo-v0"} for name in "xy"}
    top = {"checkpoints": 2, "envs": envs}
    result = climb([1, *range(2, 20, 2)], top=top, a=crashing, b={}, c={"skill": 0.5})
    assert [each.entry.label for each in result.results[0].standings] == ["b", "c", "a"]
    assert result["x", "a"].difference.verdict in ("worse", "fails more often")
    assert list(result.overall.interquartile_means)[-1] == "a"
    assert result.overall.improvement("c", "a").mean == pytest.approx(0.9)


def test_curves_are_tidy_and_the_same_in_the_file_and_the_result(climb):
    result = climb(2, a={"skill": [4, 8]})
    table = pd.read_csv("out/curves.csv")
    pd.testing.assert_frame_equal(
        table[["skill", "seed", "value"]], pd.DataFrame(result.curves())[["skill", "seed", "value"]]
    )
    assert len(table) == 3 * 2 * 4
    assert (table.value == table.skill * table.steps / 100).all()


def test_scores_over_tasks_are_normalized_by_each_tasks_runs_or_its_own_range(climb):
    echo = {"id": "compare_toys:Echo-v0"}
    envs = {"short": echo, "long": echo | {"steps": 1000, "score_range": [0, 100]}}
    result = climb(2, top={"envs": envs}, a={"skill": 1}, b={"skill": 2}, c={"skill": 5})
    means = {name: found.mean for name, found in result.overall.interquartile_means.items()}
    assert means == pytest.approx({"c": (1 + 0.5) / 2, "b": (0.25 + 0.2) / 2, "a": 0.1 / 2})
    assert re.search(r"Probability that c is better(.*\n){3} b .* 1 \(1 to 1\)", str(result))


def test_each_chart_is_a_figure_and_a_grids_marks_what_diverged(climb, charts):
    envs = {name: {"id": "compare_toys:Echo-v0"} for name in ("$x^$", "y")}
    grid = {"skill": [1, 10, 100], "trouble": [None, "diverge"], "envs": ["y"]}
    result = climb(2, top={"envs": envs}, **{"a": grid, "_$b^$ 名": {}, "c": {"skill": 2}})
    (axes,) = result.plot_sensitivity("y").axes
    line, _, crosses, _ = axes.lines
    assert (axes.get_xscale(), axes.get_xlabel()) == ("log", "skill")
    assert line.get_xydata().tolist() == [[1, 1], [10, 10], [100, 100]]
    assert (crosses.get_marker(), crosses.get_xdata().tolist()) == ("x", [1, 10, 100])
    assert len(result.plot_curves().axes[0].get_legend().texts) == 2
    with pytest.warns(UserWarning, match="Glyph"):
        result.plot_overall().savefig("overall.pdf")
    assert Path("overall.pdf").read_bytes().startswith(b"%PDF")
