"""Algorithms written outside the package, on `gf.rules`."""

import inspect
import pickle
import subprocess
import sys

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from toys import Sampler, Script, assert_same_run, plain_python, tiled_car

import gym_features as gf
from gym_features import rules
from gym_features.agents import QLearning, Sarsa
from gym_features.agents.registry import agent_class, agent_names

BONUS = 0.0
TWO_STEPS = [(1, 1.0, False, False), (2, 2.0, True, False)]


@rules.control("test-q")
def OwnQ(agent, t):
    target = t.reward + agent.gamma * agent.q.best_value(t.next)
    error = target + BONUS - agent.q.value(t.features, t.action)
    agent.q.add(t.features, t.action, agent.step_size * error)


def count_episode(agent, t):
    agent.ends += 1
    agent.longest[0] = max(agent.longest[0], agent.seen)


@rules.control(
    "test-everything",
    tables=("a", "b"),
    state_tables=["v"],
    settings={"kappa": 0.5, "window": 3, "trace_decay": 0.7},
    numbers={"ends": 0},
    per_episode={"rewards": "window", "seen": ()},
    traces=True,
    memory=True,
    end_episode=count_episode,
    action_value=lambda agent, state, action: agent.b.value(state, action),
    longest=rules.Stored(lambda agent: np.zeros(1)),
)
def Everything(agent, t):
    """Uses all that can be declared, and makes an array."""
    agent.rewards[t.number % agent.window] = t.reward
    agent.seen += 1
    agent.memory.push(t)
    agent.traces.add(t.features, t.action)
    agent.traces.sweep(agent.a, agent.step_size * (agent.rewards * 2).sum())
    agent.b.add(t.features, t.action, agent.kappa * agent.random() * t.reward)
    agent.v.add(agent.memory.step(0).features, agent.step_size)


def test_a_rule_learns_as_the_built_in_one_does(plainly):
    env = gym.make("Taxi-v4", max_episode_steps=10**6)  # whose masks it obeys unasked
    assert_same_run(OwnQ(env, seed=0).learn(150), QLearning(env, seed=0).learn(150))


@pytest.mark.slow
def test_the_compiled_path_agrees_with_plain_python_on_the_gym_path():
    fast = Everything(tiled_car(), seed=0).learn(450)
    with plain_python():
        plain = Everything(tiled_car(), seed=0).learn(450, compiled=False)
    assert (fast.compiled, fast.ends, fast.longest[0]) == (True, 2, 200)
    assert fast.b.min() < 0
    np.testing.assert_allclose([plain.a, plain.b], [fast.a, fast.b], rtol=1e-12)


def test_an_edit_counts(monkeypatch):
    def learnt():
        return OwnQ(Script(TWO_STEPS), learning_rate=1).learn(1).weights.sum()

    assert learnt() == 1
    monkeypatch.setitem(globals(), "BONUS", 10.0)
    assert learnt() == 11


def test_each_member_has_its_own_episode(plainly):
    members = [lambda: Script(TWO_STEPS), lambda: Script([(3, 10.0, False, False)] * 3)]
    agent = Everything(SyncVectorEnv(members), 1, trace_decay=0, seed=0).learn(7)
    # Twice the sum of the rewards in the window: (1), (1, 2), (1), and (10), (10, 10), ...
    assert agent.a.sum(axis=1).tolist() == [2 + 2 + 20, 6, 0, 40 + 60 + 60]
    assert (agent.ends, agent.longest[0]) == (1, 2)


@pytest.mark.parametrize("way", ["file", pickle, cloudpickle])
def test_all_that_is_declared_is_kept(plainly, tmp_path, way):
    agent = Everything(Script(TWO_STEPS), kappa=2, seed=0).learn(10)
    agent.save(tmp_path / "agent")
    if way == "file":
        twin = gf.load(tmp_path / "agent", Script(TWO_STEPS))
    else:
        twin = way.loads(way.dumps(agent))
    assert (type(twin), twin.kappa, twin.ends, twin.longest[0]) == (Everything, 2, 5, 2)
    assert_same_run(agent.learn(10), twin.learn(10))
    assert (agent.b.tolist(), agent.v.tolist()) == (twin.b.tolist(), twin.v.tolist())
    assert twin.predict(0, deterministic=True)[0] == agent.b[0].argmax()


def test_a_scripts_rule_travels_and_a_file_imports_nothing(plainly, tmp_path):
    script = (
        "import sys, cloudpickle, gymnasium as gym, gym_features as gf\n"
        "@gf.rules.prediction('from-a-script', settings={'size': 2.0})\n"
        "def Counting(agent, t): agent.v.add(t.features, agent.size)\n"
        "agent = Counting(gym.make('FrozenLake-v1'))\n"
        "agent.save('agent'); sys.stdout.buffer.write(cloudpickle.dumps(agent))\n"
    )
    sent = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    with pytest.raises(ValueError, match="no agent named 'from-a-script'"):
        gf.load(tmp_path / "agent")
    agent = cloudpickle.loads(sent)
    assert agent.learn(5).weights.sum() == 10
    assert type(gf.load(tmp_path / "agent")) is type(agent)


class Recorder(rules.ControlAgent):
    """Keeps raw points in a growing array, has no weights, and acts in a Box."""

    needs, needs_menu = "nothing", False
    points = rules.Stored(lambda agent: np.zeros((1, 2)), grows=True)

    @staticmethod
    def rule(agent, t):
        agent.points[agent.steps, 0] = t.features.point[0]
        agent.points[agent.steps, 1] = t.next.point[0]

    @staticmethod
    def act(agent, state):
        return 2**50 if state.point[0] > 0.5 else 0

    greedy = act

    @staticmethod
    def has_room(agent, steps):
        return agent.steps + steps <= len(agent.points)

    def make_room(self):
        self.points = np.concatenate([self.points, 0 * self.points])
        super().make_room()

    def decode_action(self, number):
        return np.array([number / 2**50], np.float32)


def test_an_agent_may_have_raw_points_growing_arrays_and_any_actions(plainly, tmp_path):
    env = Sampler(spaces.Box(0, 1), spaces.Box(0, 1))
    Recorder(env, seed=0).learn(4).save(tmp_path / "agent")
    agent = gf.load(tmp_path / "agent")
    assert agent.points.shape == (4, 2)
    assert agent.points.all()
    np.testing.assert_array_equal(agent.points[1:, 0], agent.points[:-1, 1])
    assert agent.predict(np.array([[0.2], [0.7]]))[0].tolist() == [[0], [1]]
    assert gf.controller(agent)([0.7]) == [1]


def test_a_subclass_may_act_in_its_own_way(plainly):
    class Stubborn(Sarsa):
        @staticmethod
        def act(agent, state):
            return 2

    agent = Stubborn(Script(TWO_STEPS), 1, 1, trace_decay=0).learn(4)
    assert agent.weights[:2].tolist() == [[0, 0, 3], [0, 0, 2]]


def test_constructors_have_real_signatures():
    for kind in map(agent_class, set(agent_names()) - {"dqn", "bc", "dagger"}):
        if issubclass(kind, rules.Agent) and kind.__module__.startswith("gym_features"):
            parameters = inspect.signature(kind).parameters
            assert {"env", "seed", "masks"} <= parameters.keys()
            assert all(each.kind is not each.VAR_KEYWORD for each in parameters.values())
    defaults = {name: p.default for name, p in inspect.signature(Everything).parameters.items()}
    assert (defaults["kappa"], defaults["trace_decay"], defaults["gamma"]) == (0.5, 0.7, 0.99)


def test_another_name_for_a_setting_cannot_be_assigned():
    agent = Sarsa(gym.make("FrozenLake-v1"))
    for name, meant in (("alpha", "learning_rate"), ("epsilon", "exploration")):
        with pytest.raises(ValueError, match=f"Did you mean {meant}="):
            setattr(agent, name, 0.5)

    class OwnAlpha(Sarsa):
        epsilon: float = rules.setting(0.3)

    own = OwnAlpha(agent.env)
    own.alpha = 0.5
    assert (own.alpha, own.epsilon, hasattr(agent, "alpha")) == (0.5, 0.3, False)


def test_a_subclass_may_write_its_own_constructor():
    class Named(Sarsa):
        def __init__(self, env, title, **settings):
            super().__init__(env, **settings)
            self.title = title

    class Further(Named):
        gamma = 0.5

    agent = Further(Script([]), "x", trace_decay=None)
    assert (agent.title, agent.gamma, agent.trace_decay) == ("x", 0.5, 0.9)


def test_a_rule_that_cannot_be_compiled_gets_a_short_error_with_its_line():
    @rules.control
    def Broken(agent, t):
        agent.q.add(t.features, t.action, agent.no_such_thing)

    with pytest.raises(TypeError, match=r"test_rules.py(?s:.*)agent.no_such_thing") as caught:
        Broken(Script(TWO_STEPS)).learn(1)
    assert len(str(caught.value).splitlines()) < 8


def add_too_often(agent, t):
    for state in range(100):
        agent.traces.add(rules.Features(np.array([state]), np.ones(1)))


def mark_too_many(agent, t):
    agent.traces.mark(rules.Features(np.arange(5), np.ones(5)), 0, 0.1)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda agent, t: agent.q.value(t.next, 3), "not from 0 to n_actions"),
        (lambda agent, t: 3, "not from 0 to n_actions"),
        (lambda agent, t: 1, "masked action"),
        (lambda agent, t: agent.memory.pop(), "does not hold"),
        (add_too_often, "too often"),
        (mark_too_many, "more features than one step"),
        (lambda agent, t: agent.q.add(t.features, 0, np.nan), "diverged"),
    ],
)
def test_a_rules_mistakes_are_caught(plainly, rule, message):
    kind = rules.control("test-mistaken", traces=True, memory=True)(rule)
    with pytest.raises((IndexError, ValueError), match=message):
        kind(Script(TWO_STEPS, mask=[1, 0, 1])).learn(1)


def test_clearing_forgets_an_overflowed_trace_and_mark_takes_any_features(plainly):
    @rules.control("test-overflowed", traces=True)
    def Overflowed(agent, t):
        agent.traces.add(t.features, 0, np.inf)
        agent.traces.clear()
        agent.traces.mark(rules.Features(np.array([0, 2]), np.ones(2)), 1, 0.0)
        agent.traces.add_to(agent.q, 0.5)

    weights = Overflowed(Script(TWO_STEPS)).learn(1).weights
    assert weights[[0, 2], 1].tolist() == [0.5, 0.5]
    assert weights.sum() == 1


@pytest.mark.parametrize(
    ("declarations", "message"),
    [
        ({"name": "sarsa"}, "built-in"),
        ({"tables": ["random"]}, "taken"),
        ({"numbers": {"learn": 0}}, "taken"),
        ({"numbers": {"q": 0}}, "each name once"),
        ({"settings": {"mode": "fast"}}, "number or a bool"),
        ({"on_end": print}, "no setting 'on_end'"),
    ],
)
def test_bad_declarations_are_refused(declarations, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rules.control(**declarations)(lambda agent, t: None)
