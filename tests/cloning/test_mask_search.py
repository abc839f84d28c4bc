"""Dropping inputs, by name and by a search."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from imitation_cases import Spaces, driving

from gym_features.agents import BehaviorCloning, record_demonstrations

QUICK = {"net_arch": [], "updates": 100, "seed": 0}


class Signal(gym.Env):
    """A hidden signal flips now and then. It shows a noisy view of it, and the last action.

    Following the signal pays either at the steps where it has just flipped, or at all others.
    """

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Discrete(2)
    observation_names = "view", "echo"

    def __init__(self, pays_at_flips=True):
        self.pays_at_flips = pays_at_flips

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.signal, self.flipped, self.steps = 0, False, 0
        return self.step(0)[0], {}

    def step(self, action):
        reward = float(action == self.signal and self.flipped == self.pays_at_flips)
        self.flipped, self.steps = self.np_random.random() < 0.08, self.steps + 1
        self.signal ^= self.flipped
        seen = np.float32([self.np_random.normal(self.signal, 0.6), action])
        return seen, reward, self.steps > 50, False, {}

    def expert_action(self):
        return int(self.signal)


def action(agent, view, echo):
    return agent.predict([view, echo], deterministic=True)[0]


@pytest.mark.parametrize("drop", ["echo", ["echo"], [1], -1])
def test_a_dropped_input_is_as_one_that_was_never_there(drop):
    shown = record_demonstrations(Signal(), steps=500, seed=0)
    dropped = BehaviorCloning(Signal(), drop_inputs=drop, **QUICK).fit(shown)
    blank = shown.observations * np.float32([1, 0])
    without = BehaviorCloning(Signal(), **QUICK).fit(blank, shown.actions, shown.episode_starts)
    assert np.array_equal(dropped.confidence(shown.observations), without.confidence(blank))


def test_inputs_are_named_by_their_key_or_their_task(tmp_path):
    space = spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Box(0, 1, (2,)), c=spaces.Discrete(3))
    agent = BehaviorCloning(Spaces(space, spaces.Discrete(2)), drop_inputs=["b", "c"])
    agent.save(tmp_path / "agent.npz")
    assert BehaviorCloning.load(tmp_path / "agent.npz").drop_inputs == (2, 3, 4)
    assert BehaviorCloning(driving("CausalDriving", 2), drop_inputs="light").drop_inputs == (1,)


@pytest.mark.parametrize(
    ("drop", "message"),
    [("eco", "Did you mean 'echo'"), ([2], "drop_inputs must be"), ([0, 1], "Keep at least one")],
)
def test_a_wrong_input_is_named(drop, message):
    with pytest.raises(ValueError, match=message):
        BehaviorCloning(Signal(), drop_inputs=drop)


@pytest.mark.parametrize("queries", [None, 200])
def test_a_search_drops_a_harmful_input_and_trains_without_it(queries, tmp_path):
    agent = BehaviorCloning(Signal(), **QUICK).learn(2000)
    assert action(agent, 0.8, 0) == 0
    found = agent.search_mask(queries=queries)
    assert "Dropped inputs: 1 (echo)." in str(found)
    assert found.queries == agent.n_labels - 2000 == (queries or 0)
    agent.save(tmp_path / "agent.npz")
    # The best border for the view alone is 0.5. A network that was only blinded has another.
    for each in agent, BehaviorCloning.load(tmp_path / "agent.npz").fit():
        assert [action(each, view, echo) for view in (0.3, 0.7) for echo in (0, 1)] == [0, 0, 1, 1]


def test_a_search_keeps_the_very_network_if_no_input_harms():
    agent = BehaviorCloning(Signal(pays_at_flips=False), **QUICK).learn(2000)
    before = agent.policy.layers()[0][0].copy()
    assert agent.search_mask().dropped == []
    assert np.array_equal(agent.policy.layers()[0][0], before)


def test_an_interrupted_search_keeps_its_labels_and_the_network():
    def expert(_):
        if len(asked) == 7:
            raise KeyboardInterrupt
        asked.append(1)
        return 1

    agent, asked = BehaviorCloning(Signal(), **QUICK).learn(500), []
    agent.expert = expert
    with pytest.raises(KeyboardInterrupt):
        agent.search_mask(queries=50)
    assert (agent.n_labels, action(agent, 0.5, 0), action(agent, 0.5, 1)) == (507, 0, 1)
