"""Online performance, prediction error, and budgets in episodes."""

import gymnasium as gym
import numpy as np
import pytest

import gym_features as gf
from gym_features.agents import EpsilonGreedy, LinearTD, QLearning, Sarsa
from gym_features.experiments.comparison import study, true_values
from gym_features.experiments.comparison.plan import Judging
from gym_features.experiments.evaluation import Evaluator

EVERY_KIND = {
    "sarsa": {},
    "random": {},
    "compare_toys:Plodder": {},
    "sb3-dqn": {"learning_starts": 100, "policy_kwargs": {"net_arch": [[2]]}, "buffer_size": 100},
}
WALK = {"walk": {"id": "RandomWalk-v0", "arguments": {"size": 19, "jump": 1}}}


def on_ramp(agents=EVERY_KIND, arguments=(), **top):
    envs = {"ramp": {"id": "compare_toys:Ramp-v0", "arguments": dict(arguments)}}
    experiment = {"envs": envs, "agents": agents, "seeds": 1, "tuned": False, "checkpoints": 3}
    return gf.compare(experiment | {"measure": "online"} | top, "out", workers=1).results[0]


@pytest.mark.plain
@pytest.mark.parametrize("budget", [{"steps": 13}, {"training_episodes": 6}], ids=str)
def test_online_is_the_mean_of_the_episodes_played_and_evaluates_nothing(budget, monkeypatch):
    monkeypatch.setattr(Evaluator, "run", None)
    for standing in on_ramp(**budget).standings:  # episodes pay 2, 4, ..., 12
        assert standing.returns == {0: 7}, standing.errors
        assert standing.curve.returns.mean.tolist() == [3, 7, 11]
        assert standing.curve.steps.tolist() == [4, 8, budget.get("steps", 12)]


@pytest.mark.plain
def test_a_task_with_no_end_is_scored_by_reward_per_step():
    result = on_ramp(arguments={"length": -1}, steps=12)
    assert result.measure == "reward per step"
    assert [each.curve.returns.mean.tolist() for each in result.standings] == [[1, 1, 1]] * 4


def test_never_ending_an_episode_is_not_mistaken_for_a_good_return():
    agents = {"sarsa": {}, "stuck": {"agent": "compare_toys:Plodder", "action": 3}}
    experiment = {"envs": ["CliffWalking-v1"], "agents": agents, "seeds": 1, "steps": 5000}
    result = gf.compare(experiment | {"measure": "online"}, "out", workers=1)
    assert result["CliffWalking-v1", "stuck"].returns == {0: -5000}
    assert result.results[0].reference.entry.label == "sarsa"


@pytest.mark.plain
def test_greedy_play_is_judged_after_so_many_episodes():
    for standing in on_ramp(measure="greedy", training_episodes=6, episodes=3).standings:
        assert (standing.returns, standing.curve.steps.tolist()) == ({0: 4}, [4, 8, 12])


@pytest.mark.plain
def test_episodes_that_do_not_end_within_the_steps_are_a_failure():
    for standing in on_ramp(training_episodes=6, steps=9).standings:
        ((_, error),) = standing.errors
        assert "6 episodes did not end within 9 steps" in error


def test_the_cliffs_lesson_needs_the_online_measure():
    given = {"learning_rate": 0.5, "gamma": 1, "epsilon": 0.1, "trace_decay": 0}
    agents = {"sarsa": given, "q-learning": given}
    experiment = {"envs": ["CliffWalking-v1"], "agents": agents, "seeds": 8, "tuned": False}
    experiment |= {"training_episodes": 500, "measure": "online", "baseline": "q-learning"}
    result = gf.compare(experiment, "out", workers=1)
    assert result["CliffWalking-v1", "sarsa"].difference.verdict == "better"
    for name, kind in (("sarsa", Sarsa), ("q-learning", QLearning)):
        settings = {"trace_decay": 0, "exploration": EpsilonGreedy(0.1), "seed": 3}
        by_hand = kind(gym.make("CliffWalking-v1"), 0.5, 1, **settings).learn(episodes=500)
        assert result["CliffWalking-v1", name].returns[3] == by_hand.episode_returns.mean()


@pytest.mark.parametrize("weighting", ["uniform", "visits"])
def test_error_is_the_rms_against_the_true_values_averaged_over_the_checkpoints(weighting):
    agents = {"linear-td": {"gamma": 1, "learning_rate": [0.01, 0.4, 1]}}
    experiment = {"envs": WALK, "agents": agents, "tuned": False, "weighting": weighting}
    experiment |= {"measure": "error", "training_episodes": 10}
    search = study(experiment, [7, 8])["linear-td"]

    states, errors = np.arange(19), []
    truth, visits = (states - 9) / 10, 10 - abs(states - 9)  # worked out by hand
    weights = visits if weighting == "visits" else None

    def note(agent):
        errors.append(np.average((agent.value(states) - truth) ** 2, weights=weights) ** 0.5)

    env = gym.make("gym_features/RandomWalk-v0", size=19, jump=1)
    LinearTD(env, 0.4, 1, seed=8).learn(episodes=10, callback=note, callback_episodes=1)
    score = search.at(learning_rate=0.4)
    assert score.curves[1] == pytest.approx(errors)
    assert score.values[1] == pytest.approx(np.mean(errors))
    assert search.best.estimate.mean == min(each.estimate.mean for each in search.scores)


def test_a_lower_error_is_better():
    agents = {
        name: {"agent": LinearTD, "learning_rate": rate}
        for name, rate in (("slow", 1e-4), ("quick", 0.1))
    }
    experiment = {"envs": WALK, "agents": agents, "seeds": 5, "steps": 5000, "measure": "error"}
    result = gf.compare(experiment | {"threshold": 0.2, "tuned": False}, "out", workers=1)
    quick, slow = result.results[0].standings
    assert (quick.entry.label, slow.difference.verdict) == ("quick", "worse")
    assert (quick.reach.runs, slow.reach.runs) == (5, 0)


def test_rollouts_find_the_values_where_there_is_no_table():
    env = gym.make("gym_features/RandomWalk-v0", size=3, jump=1, max_episode_steps=2)
    found = true_values._by_rollouts(LinearTD(env, gamma=0.9), Judging(6, rollouts=150), 100)
    exact = np.array([-0.5, 0, 0.5])  # the middle is worth 0, and an end's neighbour half its pay
    assert found.values == pytest.approx(exact[found.observations], abs=0.25)  # 4 deviations
    assert len(set(found.observations)) > 1
    # Going right, the pay comes after the time limit.
    env = gym.make("gym_features/RandomWalk-v0", size=9, jump=1, max_episode_steps=2)
    found = true_values._by_rollouts(LinearTD(env, gamma=0.5, policy=[1] * 9), Judging(6), 100)
    assert found.values.tolist() == (0.5 ** (8 - found.observations)).tolist()


@pytest.mark.plain
def test_error_on_a_task_with_no_table_and_a_policy_that_is_a_function():
    agents = {"linear-td": {"policy": lambda codes: 1, "gamma": 0.5, "learning_rate": 0.5}}
    experiment = {"envs": ["MountainCar-v0"], "agents": agents, "steps": 400, "tuned": False}
    experiment |= {"measure": "error", "episodes": 3, "rollouts": 1}
    experiment["agents"]["still"] = agents["linear-td"] | {"agent": LinearTD, "learning_rate": 1e-9}
    found = study(experiment, [0])
    assert found["still"].best.values == pytest.approx([2], abs=0.01)  # every state is worth -2
    assert found["linear-td"].best.curves[0, -1] < 0.3


@pytest.mark.plain
def test_a_survey_of_the_task_takes_nothing_from_a_budget_in_episodes():
    (standing,) = on_ramp(["sarsa"], training_episodes=6, steps=12, tuned=True).standings
    assert standing.returns == {0: 7}
    assert standing.curve.steps[-1] > 12
