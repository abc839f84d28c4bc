"""A peer's runs for race.py: `peer_race.py PEER TASK SEEDS` prints each one's steps and seconds.

The settings are those that rejax publishes for each task, the RL Zoo's for SBX, and rltools' own.
"""

import json
import os
import sys

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # JAX would take every core

import gymnasium as gym  # noqa: E402
import numpy as np  # noqa: E402
from racing import EPISODES, Referee, played, played_together  # noqa: E402

PPO = {"num_envs": 5, "num_steps": 100, "num_epochs": 5, "num_minibatches": 5}
PPO |= {"learning_rate": 7.5e-4, "max_grad_norm": 0.5, "ent_coef": 0.01}
PPO |= {"agent_kwargs": {"activation": "tanh"}, "total_timesteps": 200_000}
PQN = {"num_envs": 16, "num_steps": 128, "num_epochs": 5, "num_minibatches": 16}
PQN |= {"max_grad_norm": 10, "exploration_fraction": 0.5, "total_timesteps": 524_288}
SAC = {"num_envs": 1, "buffer_size": 10_000, "fill_buffer": 256, "learning_rate": 0.01}
SAC |= {"polyak": 0.98, "normalize_observations": True, "total_timesteps": 20_000}
WIDE_PPO = {"num_envs": 100, "num_steps": 100, "num_epochs": 10, "num_minibatches": 10}
WIDE_PPO |= {"learning_rate": 1e-3, "max_grad_norm": 10, "gamma": 0.995, "ent_coef": 0.0}
WIDE_PPO |= {"normalize_observations": True, "total_timesteps": 500_000}
REJAX = {
    ("ppo", "CartPole-v1"): PPO,
    ("ppo", "Acrobot-v1"): PPO | {"normalize_observations": True},
    ("pqn", "MountainCar-v0"): PQN,
    ("sac", "Pendulum-v1"): SAC,
    ("ppo", "Pendulum-v1"): WIDE_PPO,
}

ZOO_PPO = {"n_envs": 8, "n_steps": 32, "batch_size": 256, "n_epochs": 20, "gae_lambda": 0.8}
ZOO_PPO |= {"gamma": 0.98, "learning_rate": 1e-3}
ZOO_NORMALIZED_PPO = {"n_envs": 16, "normalize": True, "n_epochs": 4}
SBX = {
    ("ppo", "CartPole-v1"): ZOO_PPO,
    ("ppo", "Acrobot-v1"): ZOO_NORMALIZED_PPO | {"n_steps": 256, "gae_lambda": 0.94},
    ("ppo", "MountainCar-v0"): ZOO_NORMALIZED_PPO | {"n_steps": 16, "gae_lambda": 0.98},
}


def rejax_runs(name, task, seeds):
    import jax
    import rejax
    from rejax.evaluate import evaluate

    algorithm = rejax.get_algo(name).create(env=task, **REJAX[name, task])
    # Each state has a class of its own, so the states are passed as their leaves.
    first = algorithm.init_state(jax.random.PRNGKey(0))
    layout = jax.tree.structure(first)
    per_iteration = algorithm.num_envs * getattr(algorithm, "num_steps", 1)
    iterations = -(-250 // per_iteration)

    @jax.jit
    def advance(leaves):
        state = jax.lax.fori_loop(
            0, iterations, lambda _, s: algorithm.train_iteration(s), layout.unflatten(leaves)
        )
        return jax.tree.leaves(state)

    @jax.jit
    def mean_return(leaves):
        state, world = layout.unflatten(leaves), algorithm.env_params

        def act(seen, _):
            """rejax's own policies draw their actions, which reaches a threshold later."""
            if algorithm.normalize_observations:
                seen = algorithm.normalize_obs(state.obs_rms_state, seen)
            if name == "pqn":
                return algorithm.agent.apply(state.q_ts.params, seen[None]).argmax()
            weights = state.actor_ts.params
            likeliest = algorithm.actor.apply(weights, seen[None], method="_action_dist").mode()[0]
            return world.max_torque * jax.numpy.tanh(likeliest) if name == "sac" else likeliest

        key, limit = jax.random.PRNGKey(10_000), world.max_steps_in_episode
        return evaluate(act, key, algorithm.env, world, EPISODES, limit)[1].mean()

    def run(seed):
        leaves = jax.tree.leaves(algorithm.init_state(jax.random.PRNGKey(seed)))
        jax.block_until_ready(advance(advance(leaves)))  # compiles
        referee, steps = Referee(task), 0
        while steps < algorithm.total_timesteps:
            leaves = jax.block_until_ready(advance(leaves))
            steps += iterations * per_iteration
            if not referee.goes_on(steps, lambda: mean_return(leaves)):  # noqa: B023
                break
        return referee.result

    return [run(seed) for seed in seeds]


def rltools_runs(_, task, seeds):
    from rltools import SAC

    def make():
        env = gym.wrappers.RescaleAction(gym.make(task), np.float32(-1), np.float32(1))
        env.reset(seed=0)
        return env

    learner = SAC(make, enable_evaluation=False)

    def run(seed):
        state, referee = learner.State(seed), Referee(task)
        for step in range(1, 20_000):
            state.step()
            if not referee.goes_on(step, lambda: played(state.action, make())):
                break
        return referee.result

    return [run(seed) for seed in seeds]


def sbx_runs(name, task, seeds):
    import sbx
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    def make(seed, n_envs=1, normalize=False, **settings):
        env = make_vec_env(task, n_envs, seed)
        env = VecNormalize(env, norm_obs=normalize, norm_reward=normalize)
        return getattr(sbx, name.upper())("MlpPolicy", env, seed=seed, **settings)

    def run(seed):
        model = make(seed, **SBX[name, task])

        def act(seen):
            return model.predict(model.env.normalize_obs(seen), deterministic=True)[0]

        def goes_on(*_):
            return referee.goes_on(model.num_timesteps, lambda: played_together(act, task))

        # Compiling comes again with each model, so its first update is left off the clock.
        model.learn(1)
        referee = Referee(task)
        model.learn(300_000, callback=goes_on, reset_num_timesteps=False)
        return referee.result

    return [run(seed) for seed in seeds]


if __name__ == "__main__":
    peer, task, seeds = sys.argv[1:]
    library, name = peer.split()
    runs = {"rejax": rejax_runs, "rltools": rltools_runs, "SBX": sbx_runs}[library]
    print(json.dumps(runs(name.lower(), task, range(int(seeds)))))
