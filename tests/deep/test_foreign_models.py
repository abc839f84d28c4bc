"""Other libraries' models, as policies to judge and as experts."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import gym_features as gf
from gym_features.agents import DQN, ExpertPolicy, record_demonstrations
from gym_features.envs.mazes import DynaMazeEnv
from gym_features.envs.vector import CompiledVectorEnv
from gym_features.experiments import zoo


def test_a_model_gets_observations_as_its_vec_normalize_gave_them():
    model = zoo.zoo_model("a2c", "MountainCar-v0", seed=0).learn(160)
    moments = model.get_vec_normalize_env().obs_rms

    def by_hand(raw):
        scaled = (raw - moments.mean) / np.sqrt(moments.var + 1e-8)
        return model.predict(scaled.clip(-10, 10), deterministic=True)[0]

    def paying_the_action():
        env = gym.make("MountainCar-v0")
        step = env.step
        env.step = lambda action: (step(action)[0], float(action), False, False, {})
        return env

    shown = record_demonstrations(gym.make("MountainCar-v0"), model, episodes=1, seed=0)
    assert (shown.actions == by_hand(shown.observations)).all()
    assert (shown.actions != model.predict(shown.observations, deterministic=True)[0]).any()
    assert gf.evaluate(model, paying_the_action(), episodes=1).mean == shown.actions.sum()

    normalized = model.env.reset()  # these must not be normalized twice
    labels, _ = ExpertPolicy(model.env, model).predict(normalized)
    assert (labels == model.predict(normalized, deterministic=True)[0]).all()
    with pytest.raises(ValueError, match="NormalizeObservation may or may not"):
        gf.evaluate(model, gym.wrappers.NormalizeObservation(gym.make("MountainCar-v0")))


@pytest.mark.parametrize("in_dict", [False, True])
def test_our_dqn_keeps_its_vec_normalize(in_dict, tmp_path):
    def car():
        env = gym.make("MountainCar-v0")
        space = spaces.Dict(x=env.observation_space)
        return gym.wrappers.TransformObservation(env, lambda x: {"x": x}, space) if in_dict else env

    envs = VecNormalize(DummyVecEnv([car]), clip_obs=1)
    model = DQN("MultiInputPolicy" if in_dict else "MlpPolicy", envs, seed=0).learn(64)
    model.save(tmp_path / "model.zip")

    def by_hand(raw):
        return model.predict(envs.normalize_obs(raw), deterministic=True)[0]

    expected, found = (
        record_demonstrations(car(), expert, steps=100, seed=0).actions
        for expert in (by_hand, DQN.load(tmp_path / "model.zip"))
    )
    assert found.tolist() == expected.tolist()
    assert len(set(found.tolist())) > 1
    assert gf.evaluate(model, car(), episodes=1).mean == gf.evaluate(by_hand, car(), 1).mean


class Picking(gym.Env):
    """Each of four items may be taken once, which the observation does not show."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.left, self.steps = np.ones(4, bool), 0
        return 0, {}

    def step(self, action):
        reward, self.left[action], self.steps = float(self.left[action]), False, self.steps + 1
        return 0, reward, self.steps == 4, False, {}

    def action_masks(self):
        return self.left.copy()


def test_masks_are_read_from_the_method_that_sb3_contrib_uses():
    model = MaskablePPO("MlpPolicy", Picking(), seed=0)
    assert gf.evaluate(model, gym.wrappers.TimeLimit(Picking(), 9), episodes=2).mean == 4
    for env in (Picking(), gym.vector.SyncVectorEnv([Picking] * 2)):
        assert record_demonstrations(env, model, episodes=4).episode_returns.tolist() == [4] * 4
    envs = make_vec_env(Picking, 2)
    expert, seen = ExpertPolicy(envs, model), envs.reset()
    assert all(envs.step(expert.predict(seen)[0])[1].all() for _ in range(4))


def test_masks_are_read_from_each_member_of_a_batched_environment():
    class OneWay(DynaMazeEnv):
        def action_masks(self):
            return np.arange(4) == self.state.cell % 4

    envs = CompiledVectorEnv(OneWay, 3)
    shown = record_demonstrations(envs, MaskablePPO("MlpPolicy", OneWay(), seed=0), steps=30)
    assert (shown.actions == shown.observations % 4).all()


def test_a_controller_gives_the_box_actions_of_an_agent_with_no_coder():
    agent = gf.agents.BehaviorCloning(gym.make("Pendulum-v1"), lambda x: x[:1], updates=1, seed=0)
    agent.learn(10)
    expected = agent.predict(np.array([1, 0, 0.5]), deterministic=True)[0]
    assert gf.controller(agent)([1, 0, 0.5]).tolist() == expected.tolist()
    assert expected.shape == (1,)
