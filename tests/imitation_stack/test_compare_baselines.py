"""`imitation`'s BC and DAgger as contenders, on the stack that it pins."""

import gymnasium as gym
import pytest

import gym_features as gf
from gym_features.experiments.comparison.imitation_baselines import ImitationBC, ImitationDAgger

QUICK = {"seeds": 1, "episodes": 3, "checkpoints": 2, "checkpoint_episodes": 1}


class Counter(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


@pytest.mark.parametrize("kind", [ImitationBC, ImitationDAgger])
def test_the_budget_is_kept_to_the_step(kind):
    env = Counter(gym.make("gym_features/CausalDriving-v0"))
    kind(env, seed=0, epochs=1).learn(101, callback=lambda agent: None)
    assert env.steps == 101


def test_imitations_agents_learn_from_a_saved_expert_and_repeat(tmp_path):
    coding = {"coder": "tiles", "tilings": 8, "tiles": 8}
    gf.train("MountainCar-v0", "sarsa", steps=200_000, **coding).save(tmp_path / "expert.npz")
    copying = {"expert": str(tmp_path / "expert.npz"), "learning_rate": 0.01, **coding}
    agents = {
        "imitation-bc": copying | {"epochs": 3},
        "imitation-dagger": copying | {"rounds": 2},
        "sb3-ppo": {},
        "random": {},
    }
    experiment = {"envs": ["MountainCar-v0"], "agents": agents, "steps": 800, **QUICK}
    first, second = (gf.compare(experiment, tmp_path / name, workers=1) for name in "ab")
    returns = {row["agent"]: row["final_return"] for row in first.runs()}
    assert returns == {row["agent"]: row["final_return"] for row in second.runs()}
    assert min(returns["imitation-bc"], returns["imitation-dagger"]) > returns["random"] == -200
    assert first["MountainCar-v0", "sb3-ppo"].statuses == {"ok": 1}
    assert first["MountainCar-v0", "imitation-dagger"].curve.steps.tolist() == [400, 800]
