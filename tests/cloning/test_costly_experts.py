"""Experts who abstain, are asked sparingly, or are a person at the keys."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from imitation_cases import Counter, count_in_threes, counters, driving

import gym_features as gf
from gym_features.agents import BehaviorCloning, DAgger, Keyboard, record_demonstrations


class Line(gym.Env):
    """Shows a random place from -1 to 1, moved by `shift`, whatever is done."""

    observation_space, action_space = spaces.Box(-9, 9, (1,)), spaces.Discrete(2)
    shift = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        return np.float32(self.np_random.uniform(-1, 1, 1) + self.shift), 0.0, False, False, {}


def side(place):
    return int(place[0] > 0)


def silent_at_two(observation):
    return None if observation[1] == 2 else 1


def test_an_unsure_learner_asks_near_the_border_and_in_new_places():
    asked, env = [], Line()
    agent = DAgger(env, lambda x: asked.append(x[0]) or side(x), ask="unsure", updates=60, seed=0)
    first = agent.learn(300).n_labels
    agent.learn(3000)
    assert len(asked) == agent.expert_queries == agent.n_labels < 120
    assert np.median(np.abs(asked[first:])) < 0.25 < np.median(np.abs(asked[:first]))
    assert agent.predict([[-0.2], [0.2]], deterministic=True)[0].tolist() == [0, 1]
    env.shift, before = 5, agent.n_labels
    assert agent.learn(200).n_labels - before > 10


@pytest.mark.parametrize("ask", ["always", "unsure"])
@pytest.mark.parametrize("lengths", [None, [3, 8, 5, 4]])
def test_the_budget_is_kept_to_the_label(ask, lengths, tmp_path):
    def expert(observation):
        asked.append(observation)
        return count_in_threes(observation)

    asked, env = [], counters(lengths) if lengths else Counter()
    agent = DAgger(env, expert, ask=ask, label_budget=23, updates=2, seed=0)
    assert agent.learn(5000).n_labels == len(asked) == 23
    assert np.array_equal(agent.demonstrations.actions, agent.demonstrations.observations[:, 1] % 3)
    trained = agent.confidence(seen := agent.demonstrations.observations)
    with pytest.warns(UserWarning, match="label_budget=23 is spent"):
        agent.learn(10).save(tmp_path / "agent.npz")
    assert np.array_equal(agent.confidence(seen), trained)
    loaded = DAgger.load(tmp_path / "agent.npz", env, expert, label_budget=30, ask="always")
    assert loaded.learn(5000).n_labels == len(asked) == 30


def test_a_model_is_shown_only_the_rows_that_are_paid_for():
    class Model:
        rows = 0

        def predict(self, observations):
            self.rows += len(observations)
            return np.zeros(len(observations), int)

    agent = DAgger(counters([5] * 4), model := Model(), ask="unsure", updates=1, seed=0).learn(200)
    assert model.rows == agent.expert_queries < 100


def test_a_recording_leaves_out_the_steps_without_an_answer():
    shown = record_demonstrations(env := Counter(), silent_at_two, episodes=1)
    assert env.taken == [1, 1, 0, 1, 1]
    assert shown.observations[:, 1].tolist() == [0, 1, 3, 4]
    assert shown.episode_starts.tolist() == [True, False, True, False]


@pytest.mark.parametrize("kind", [BehaviorCloning, DAgger])
@pytest.mark.parametrize("lengths", [None, [5, 5]])
def test_an_abstention_costs_a_query_and_teaches_nothing(kind, lengths):
    env = counters(lengths) if lengths else Counter()
    agent = kind(env, silent_at_two, updates=50, seed=0).learn(50)
    assert (agent.expert_queries, agent.n_labels) == (50, 40)
    assert agent.predict([5, 2], deterministic=True)[0] == 1


def test_memory_recalls_the_steps_without_a_label():
    def first_side(place):
        seen.append(side(place))
        return seen[-2] if len(seen) % 2 == 0 else None

    seen = []
    agent = BehaviorCloning(Line(), first_side, history=2, updates=100, seed=0).learn(400)
    _, state = agent.predict([[-0.5], [0.5]])
    assert agent.predict([[0.5], [-0.5]], state, deterministic=True)[0].tolist() == [0, 1]


def test_an_expert_that_never_answers_is_named():
    with pytest.raises(ValueError, match="abstains"):
        record_demonstrations(Counter(), lambda _: None, steps=5)
    with pytest.raises(ValueError, match="abstains"):
        DAgger(Counter(), lambda _: None).learn(5)


@pytest.fixture
def typing(monkeypatch):
    """Makes a task in a window. `script[n]` has the events after step n: "+a" down, "-a" up."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame, made = pytest.importorskip("pygame"), []

    class Typing(gym.Wrapper):
        def step(self, action):
            result = self.env.step(action)
            self.taken.append(action)
            for word in self.script.get(len(self.taken), "").split():
                kind = pygame.KEYDOWN if word[0] == "+" else pygame.KEYUP
                pygame.event.post(pygame.event.Event(kind, key=getattr(pygame, f"K_{word[1:]}")))
            return result

    def make(task, script):
        made.append(env := driving(task, render_mode="human"))
        monkeypatch.setitem(env.unwrapped.metadata, "render_fps", 1000)
        person = Typing(env)
        person.script, person.taken = script, []
        return person

    yield make
    for env in made:
        env.close()


def test_a_person_demonstrates_until_escape(typing):
    env = typing("LaneKeeping", {1: "+a", 3: "+RIGHT", 4: "-RIGHT -a", 5: "+d -d", 7: "+ESCAPE"})
    with pytest.warns(UserWarning, match="after 7 steps"):
        shown = record_demonstrations(env, Keyboard(), steps=99, seed=0)
    assert shown.actions.ravel() == pytest.approx([0, 0.3, 0.3, -0.3, 0, -0.3, 0])


def test_a_person_corrects_the_learner(typing):
    env = typing("CausalDriving", {3: "+DOWN", 5: "-DOWN"})
    agent = DAgger(env, Keyboard(correcting=True), updates=1, seed=0)
    agent.policy.layers()[-1][1][:] = [100, 0]  # the learner never brakes
    agent.rounds = 1
    assert agent.learn(7).demonstrations.actions.tolist() == [1, 1]
    assert env.taken == [0, 0, 0, 1, 1, 0, 0]


def test_two_keys_at_once_steer_and_slow_down(typing):
    env = typing("ObstacleDriving", {1: "+d", 2: "+s"})
    idle, right, both = record_demonstrations(env, Keyboard(), steps=3, seed=0).actions
    assert idle[0] == 0 > right[0] == both[0]
    assert both[1] < right[1] == idle[1]


def test_keys_need_a_window_and_a_meaning(typing):
    with pytest.raises(ValueError, match='render_mode="human"'):
        DAgger(driving("LaneKeeping"), Keyboard())
    with pytest.raises(ValueError, match=r"give Keyboard\(keys\)"):
        DAgger(gf.DiscreteActions(typing("LaneKeeping", {}), levels=3), Keyboard())
    with pytest.raises(ValueError, match="of the keys"):
        DAgger(typing("CausalDriving", {}), Keyboard({"a": 5}))
