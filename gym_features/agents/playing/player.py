"""Playing a TD or planning agent's episodes inside a compiled loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from gym_features.agents.linear.control import ControlAgent
from gym_features.agents.linear.predicting import play_world
from gym_features.agents.playing.pacing import Pace
from gym_features.coders.layout import BadObservation
from gym_features.envs.compiled.simulation import Simulation
from gym_features.jit import bind, records


def blank_scores(episodes: int) -> np.ndarray:
    return records(episodes, total_reward=float, length=int, terminated=bool)


@contextmanager
def compiled_player(
    agent: ControlAgent,
    simulation: Simulation,
    max_steps: int,
    deterministic: bool,
    first_state: np.ndarray | None,
) -> Iterator[Callable[[int, int], np.ndarray]]:
    """A function `play(episodes, seed)` that gives their scores. It follows the live weights.

    The environment must have been reset with a seed. `first_state` is where one of our own
    environments starts each episode from.
    """
    with simulation.running(None) as world:
        world = world._replace(time_limit=min(world.time_limit, max_steps))
        first_state = world.states[:0] if first_state is None else first_state
        fixed, pace = (agent.coder.kernel, world, deterministic, first_state), Pace()

        def play(episodes: int, seed: int) -> np.ndarray:
            simulation.env.np_random.bit_generator.state = np.random.PCG64(seed).state
            scores, finished = blank_scores(episodes), 0
            play_some = bind(play_world, agent.settled().player, *fixed, like=(scores, 0))
            try:
                while finished < episodes:
                    rest = scores[finished : finished + pace.steps]  # no more can be reached
                    with pace.timing(rest["length"].sum):
                        finished += play_some(rest, pace.steps)
            except BadObservation:
                raise agent.coder.layout.explain(world.observation) from None
            return scores

        yield play
