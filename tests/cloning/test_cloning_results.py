"""Each failure and each cure, on one seed of the reproductions, and the command line."""

import pytest
from imitation_cases import driving
from typer.testing import CliRunner

import gym_features as gf
from gym_features.agents import BehaviorCloning, DAgger
from gym_features.cli import app
from gym_features.experiments.reproductions import reproduce

pytestmark = pytest.mark.slow


def measured(name):
    result = reproduce(name, runs=1)
    assert result.figure.axes
    return {row.label.removesuffix(": crashes, %"): row.measured.mean for row in result.rows}


def test_causal_confusion():
    found = measured("causal-confusion")
    assert (
        found["with the light: validation loss"] < found["without the light: validation loss"] / 2
    )
    assert found["with the light"] > 20
    assert found["without the light"] < 5
    assert found["DAgger, with the light"] < 12
    for search in ("mask search by return", "mask search by queries"):
        assert found[search] < 5
        assert found[f"{search}: dropped just the light, % of runs"] == 100
        assert found[f"{search}: new labels"] <= found["DAgger, with the light: new labels"] / 100


def test_drift():
    found = measured("drift")
    assert found["cloning"] > 50
    assert max(found["side cameras"], found["DAgger, 1,500 labels"]) < 2


def test_horizon():
    found = measured("horizon")
    assert found["cloning: fitted exponent"] == pytest.approx(2, abs=0.3)
    assert found["DAgger: fitted exponent"] == pytest.approx(1, abs=0.15)


def test_memory():
    found = measured("memory")
    assert min(found["1 frame"], found["1 frame, DAgger"]) > 90
    assert max(found["32 frames"], found["LSTM"]) < 5


def test_two_ways_round():
    found = measured("two-ways-round")
    assert found["gaussian"] > 80
    assert max(found["mixture"], found["autoregressive"], found["latent"]) < 5


@pytest.mark.parametrize("agent", ["sarsa", "dqn"])
def test_value_based_agents_learn_to_drive_with_care(agent):
    # Standing still earns about -10, never braking -13, and the scripted expert 16.
    assert gf.evaluate(gf.train("CausalDriving-v0", agent), episodes=50).mean > 9


def test_the_command_line_copies_the_tasks_expert_and_then_a_saved_agent(tmp_path):
    def train(*words):
        result = CliRunner().invoke(
            app, ["train", "LaneKeeping-v0", "--episodes", "3", *map(str, words)]
        )
        assert result.exit_code == 0, result.output
        return result.output

    assert "Mean return 30 " in train("--agent", "dagger", "--out", tmp_path / "first")
    assert (tmp_path / "first" / "curve.png").exists()
    train("--agent", "bc", "--expert", tmp_path / "first", "--out", tmp_path / "second")
    first, second = gf.load(tmp_path / "first"), gf.load(tmp_path / "second")
    assert (type(first), type(second)) == (DAgger, BehaviorCloning)
    # Unlike the scripted expert, the saved one wobbles, so its demonstrations hold recoveries.
    assert gf.evaluate(second, driving("LaneKeeping"), episodes=5).mean == pytest.approx(30)
