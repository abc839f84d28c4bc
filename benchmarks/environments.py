"""What a step of our environments costs, single and batched.

Run it with: python benchmarks/environments.py
"""

import gymnasium as gym
from harness import duration, per_call, seconds, show

import gym_features  # noqa: F401

PEERS = {
    "Pond": "MountainCar-v0",
    "RandomWalk": "FrozenLake-v1",
    "DynaMaze": "FrozenLake-v1",
    "BlockingMaze": "FrozenLake-v1",
    "ShortcutMaze": "FrozenLake-v1",
}
STEPS = 20_000
BATCHES = (8, 1024)


def single_step(env_id):
    """Seconds a step through `gym.make`, under random actions, with the resets that they cause."""
    env = gym.make(env_id)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(STEPS)]

    def play():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return seconds(play) / STEPS


def step_alone(env_id):
    """The same without resets, which would count against a task whose episodes are short."""
    env = gym.make(env_id)
    env.reset(seed=0)
    action = env.action_space.sample()
    return per_call(lambda: env.step(action))


def batch_step(env_id, members, mode):
    envs = gym.make_vec(env_id, members, vectorization_mode=mode)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    batches = [envs.action_space.sample() for _ in range(16)]
    return per_call(lambda: [envs.step(actions) for actions in batches]) / len(batches)


def main():
    rows = []
    for name, peer in PEERS.items():
        ours, theirs = single_step(f"gym_features/{name}-v0"), step_alone(peer)
        rows.append((name, duration(ours), peer, duration(theirs), f"{ours / theirs:.2f}"))
    show("A step through gym.make", ("", "Ours", "Peer", "Its step", "Share"), rows)

    rows = []
    for name in PEERS:
        for members in BATCHES:
            native, sync = (
                batch_step(f"gym_features/{name}-v0", members, mode)
                for mode in ("vector_entry_point", "sync")
            )
            rows.append((name, members, duration(native), duration(sync), f"{sync / native:.0f}x"))
    show("A step through gym.make_vec", ("", "Members", "Native", "Sync", "Speed-up"), rows)


if __name__ == "__main__":
    main()
