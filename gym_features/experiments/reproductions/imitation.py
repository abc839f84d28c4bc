"""The four classic failures of cloning, each beside its cures, and how cost grows with time."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.agents.demonstrations.data import Demonstrations
from gym_features.agents.demonstrations.recording import record_demonstrations
from gym_features.agents.imitation.cloning import BehaviorCloning
from gym_features.agents.imitation.dagger import DAgger
from gym_features.experiments.reproductions.reproduction import Curves, Reproduction, over_seeds
from gym_features.experiments.runner import run_each

TEST_EPISODES = 300
# Member i of a batch is seeded with seed + i, so the batches of different runs must lie apart.
SEED_SPACING = 1000
UPDATES = 1000
DAGGER_LABELS, MASK_QUERIES = 24_000, 200
HORIZONS = np.array([10, 15, 20, 30, 50, 70, 100, 150, 200, 300])

Measures = dict[str, Any]
CRASHES = "crashes, %"


class Task:
    """A driving task under one seed, with separate episodes to learn from and to be tested on."""

    def __init__(self, name: str, seed: int, **arguments: Any) -> None:
        self.seed = seed
        self._id, self._arguments = f"gym_features/{name}-v0", arguments

    def env(self, members: int = 10) -> Any:
        return gym.make_vec(self._id, members, **self._arguments)

    def demonstrations(self, episodes: int, **options: Any) -> Demonstrations:
        seed = 2 * self.seed * SEED_SPACING
        env = self.env(episodes)
        return record_demonstrations(env, episodes=episodes, seed=seed, partial=False, **options)

    def clone(self, shown: Demonstrations, **settings: Any) -> BehaviorCloning:
        return BehaviorCloning(self.env(), seed=self.seed, updates=UPDATES, **settings).fit(shown)

    def dagger(self, shown: Demonstrations, labels: int, rounds: int, members: int = 10) -> DAgger:
        size = labels // rounds
        agent = DAgger(self.env(members), steps_per_round=size, seed=self.seed, updates=UPDATES)
        return agent.fit(shown).learn(labels)

    def drive(
        self, agent: Any, deterministic: bool = True
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """At each step of the test episodes: the distance from the expert's action, and crashes."""
        env = self.env(TEST_EPISODES)
        observations, _ = env.reset(seed=(2 * self.seed + 1) * SEED_SPACING)
        state, running = None, np.ones(TEST_EPISODES, bool)
        while running.any():
            actions, state = agent.predict(observations, state, deterministic=deterministic)
            errors = np.abs(actions - env.unwrapped.expert_action())
            observations, _, terminated, truncated, info = env.step(actions)
            yield errors, running & (info["collision"] | info["off_road"])
            running &= ~(terminated | truncated)

    def test(self, agent: Any, deterministic: bool = True) -> Measures:
        crashes = sum(crashed.sum() for _, crashed in self.drive(agent, deterministic))
        return {CRASHES: 100 * crashes / TEST_EPISODES}


def causal_confusion(seeds: range) -> Reproduction:
    """Clones of 100 episodes of CausalDriving, with and without the light, and two cures."""
    expected = {
        "with the light": "over 20",
        "without the light": "under 5",
        "DAgger, with the light": "under 12",
        "mask search by return": "under 5",
        "mask search by queries": "under 5",
    }
    return _compare("Causal confusion", _causal_confusion, seeds, expected)


def _causal_confusion(seed: int) -> dict[str, Measures]:
    lit, dark = Task("CausalDriving", seed), Task("CausalDriving", seed, light="off")
    shown = {lit: lit.demonstrations(100), dark: dark.demonstrations(100)}
    results = {}
    for history, frames in ((1, ""), (4, ", 4 frames"), (16, ", 16 frames")):
        for task, name in ((lit, "with the light"), (dark, "without the light")):
            agent = task.clone(shown[task], history=history)
            results[name + frames] = task.test(agent) | {"validation loss": agent.validation_loss}
    agent = lit.dagger(shown[lit], DAGGER_LABELS, rounds=4)
    results["DAgger, with the light"] = lit.test(agent) | {"new labels": agent.expert_queries}
    for name, queries in (("return", None), ("queries", MASK_QUERIES)):
        agent = lit.clone(shown[lit])
        found = agent.search_mask(queries=queries)
        results[f"mask search by {name}"] = lit.test(agent) | {
            "new labels": found.queries,
            "dropped just the light, % of runs": 100 * (found.dropped == [1]),
        }
    return results


def drift(seeds: range) -> Reproduction:
    """Clones of 20 episodes of LaneKeeping: plain, with side cameras, and after a DAgger round."""
    expected = {"cloning": "over 50", "side cameras": "under 2", "DAgger, 1,500 labels": "under 2"}
    return _compare("Drift", _drift, seeds, expected)


def _drift(seed: int) -> dict[str, Measures]:
    task = Task("LaneKeeping", seed)
    shown = task.demonstrations(20)
    return {
        "cloning": task.test(task.clone(shown)),
        "side cameras": task.test(task.clone(task.demonstrations(20, side_cameras=True))),
        "DAgger, 1,500 labels": task.test(task.dagger(shown, 1500, rounds=1, members=5)),
    }


def memory(seeds: range) -> Reproduction:
    """Clones of 100 episodes of OccludedCrossing, with more and more memory."""
    expected = {"1 frame": "over 90", "32 frames": "under 5", "LSTM": "under 5"}
    return _compare("Memory", _memory, seeds, expected)


def _memory(seed: int) -> dict[str, Measures]:
    task = Task("OccludedCrossing", seed)
    shown = task.demonstrations(100)
    return {
        "1 frame": task.test(task.clone(shown)),
        "1 frame, DAgger": task.test(task.dagger(shown, 6000, rounds=1)),
        "4 frames": task.test(task.clone(shown, history=4)),
        "32 frames": task.test(task.clone(shown, history=32)),
        "LSTM": task.test(task.clone(shown, lstm=32)),
    }


def two_ways_round(seeds: range) -> Reproduction:
    """Clones of 300 episodes of ObstacleDriving, one for each head."""
    cures = dict.fromkeys(("mixture", "autoregressive", "latent"), "under 5")
    return _compare("Two ways round", _two_ways_round, seeds, {"gaussian": "over 80", **cures})


def _two_ways_round(seed: int) -> dict[str, Measures]:
    task = Task("ObstacleDriving", seed)
    shown, results = task.demonstrations(300), {}
    for head in ("gaussian", "categorical", "mixture", "autoregressive", "latent"):
        agent = task.clone(shown, head=head)
        sampled = task.test(agent, deterministic=False)[CRASHES]
        results[head] = task.test(agent) | {"crashes when sampling, %": sampled}
    return results


def horizon(seeds: range) -> Reproduction:
    """The summed steering error on LaneKeeping, where a car may drive on beside the road."""
    costs = dict(
        zip(("cloning", "DAgger"), over_seeds(_horizon, seeds).swapaxes(0, 1), strict=True)
    )
    result = Reproduction(subplot_kw={"xscale": "log", "yscale": "log"})
    for name, theory in (("cloning", 2), ("DAgger", 1)):
        exponents = np.polyfit(np.log(HORIZONS), np.log(costs[name].T), 1)[0]
        result.add(f"{name}: fitted exponent", exponents, f"about {theory}")
    read = {f"cost of {steps} steps": steps for steps in HORIZONS[[0, -1]]}
    labels: dict[str, Any] = {"xlabel": "Horizon, steps", "ylabel": "Summed steering error"}
    return result.plot(Curves(HORIZONS, costs), read, title="Cost against horizon", **labels)


def _horizon(seed: int) -> list[np.ndarray]:
    learning, testing = Task("LaneKeeping", seed), Task("LaneKeeping", seed, ends_off_road=False)
    shown = learning.demonstrations(20)
    agents = learning.clone(shown), learning.dagger(shown, 3000, rounds=2, members=5)
    return [
        np.cumsum([errors.mean() for errors, _ in testing.drive(agent)])[HORIZONS - 1]
        for agent in agents
    ]


def _compare(
    title: str, job: Callable[[int], dict[str, Measures]], seeds: range, expected: Mapping[str, str]
) -> Reproduction:
    """Run `job` for each seed, and show every policy's share of crashes."""
    runs, result = list(run_each(job, seeds)), Reproduction()
    for policy, measures in runs[0].items():
        for measure in measures:
            reference = expected.get(policy, "") if measure == CRASHES else ""
            found = np.array([run[policy][measure] for run in runs])
            result.add(f"{policy}: {measure}", found, reference)
    crashes = np.array([[measures[CRASHES] for measures in run.values()] for run in runs])
    axes = result.next_panel(xlabel="Episodes with a crash, % (a dot for each run)", title=title)
    bars = axes.barh(list(runs[0]), crashes.mean(axis=0), color="#9ec3e6")
    axes.plot(crashes.T, range(len(bars)), "k.", markersize=4, clip_on=False)
    axes.set(xlim=(0, 100), ylim=axes.get_ylim()[::-1])
    return result
