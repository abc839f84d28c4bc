"""DAgger (Ross, Gordon and Bagnell, 2011): the expert labels the learner's own states."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gym_features import checks
from gym_features.agents.deep.imitation.cloned_policy import Learner
from gym_features.agents.deep.imitation.cloning import BehaviorCloning
from gym_features.agents.deep.imitation.supervised import Labelled
from gym_features.agents.demonstrations.experts import Teacher, checked_expert
from gym_features.agents.playing.rollouts import Rollout, Steps

DEFAULT_ROUNDS = 10


class DAgger(BehaviorCloning, name="dagger"):
    """Cloning in rounds, each of which adds the expert's labels for the states just visited.

    In round i, counted from 0, the expert drives each step with probability `mixing ** i`. An
    earlier `fit` counts as round 0. Other arguments are those of `BehaviorCloning`.

    Args:
        steps_per_round: The labels that a round adds. The default is a tenth of each `learn`.
        mixing: From 0, where the expert drives only in round 0, to 1, where it always does. A list
            gives each round's probability instead; its last value stays.
        updates: Gradient steps after each round, on all rows so far.

    Attributes:
        rounds: How many rounds have been trained.
    """

    _AGGREGATES = True
    _PROGRESS = (*BehaviorCloning._PROGRESS, "rounds")

    def __init__(
        self,
        env: Any,
        expert: Any = None,
        *,
        steps_per_round: int | None = None,
        mixing: float | list[float] = 0.0,
        updates: int | None = 500,
        **settings: Any,
    ) -> None:
        super().__init__(env, expert, updates=updates, **settings)
        if self.env is not None:
            checked_expert(expert, env)
        self.steps_per_round = (
            None
            if steps_per_round is None
            else checks.whole_number("steps_per_round", steps_per_round)
        )
        listed = np.ravel(mixing).tolist() or [mixing]
        shares = [checks.number("mixing", share, 0, 1) for share in listed]
        self.mixing = shares if np.ndim(mixing) else shares[0]
        self.rounds = 0

    @property
    def expert_share(self) -> float:
        """The probability that the expert drives a step of the coming round."""
        if isinstance(self.mixing, list):
            return self.mixing[min(self.rounds, len(self.mixing) - 1)]
        return self.mixing**self.rounds

    def _rounds(self, rollout: Rollout, teacher: Teacher, total: int) -> Iterator[Steps]:
        learner = Learner(self.policy)

        def drive(scene: Rollout, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            share = self.expert_share
            if share == 1 and not self.policy.remembers:
                return teacher.drive(scene, members)
            labels, actions = teacher.labels(members), learner.actions(scene)
            if share > 0:
                expert_drives = self._rng.random(len(members)) < share
                actions[members[expert_drives]] = labels[expert_drives]
            return labels, actions

        # Episodes run on from one round into the next, so short rounds still reach late states.
        size = self.steps_per_round or -(-total // DEFAULT_ROUNDS)
        while (left := total - rollout.count) > 0:
            steps = min(size - rollout.count % size, left)
            is_last = left < steps + rollout.size
            yield rollout.run(drive, steps=left if is_last else steps, exact=is_last)

    def _train(self, *progress: Any) -> None:
        super()._train(*progress)
        self.rounds += 1

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {
            "steps_per_round": self.steps_per_round,
            "mixing": self.mixing,
        }

    def _arrays(self) -> dict[str, np.ndarray]:
        # Later rounds train on all the labels, and they were costly, so they are saved too.
        data = {} if self._data is None else self._data._asdict()
        return super()._arrays() | {f"labelled.{name}": array for name, array in data.items()}

    def _restore(self, arrays: dict[str, np.ndarray]) -> None:
        super()._restore(arrays)
        if "labelled.episodes" not in arrays:
            return
        data = Labelled(*(arrays[f"labelled.{name}"] for name in Labelled._fields))
        seen, done, rows = self.policy.observations, self.policy.actions, len(data.episodes)
        shapes = [(rows, seen.width), (rows, done.width), (rows,), (rows,)]
        if [array.shape for array in data] != shapes or data.held_out.dtype != bool:
            raise ValueError("its labelled rows do not fit together")
        # These raise ValueError for a number that is outside its space.
        seen.rows(seen.batch(data.observations))
        done.rows(done.batch(data.actions))
        self._data = data
