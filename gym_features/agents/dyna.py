"""Dyna-Q and Dyna-Q+ (Sutton, 1990; Sutton and Barto, sections 8.2 and 8.3).

After each real step: a Q-learning update, model learning, and then n times

    S, A   <- a random pair that has been seen
    R, S'  <- Model(S, A)
    Q(S, A) <- Q(S, A) + alpha [R + gamma max_a Q(S', a) - Q(S, A)]
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from gym_features.agents.linear.values import unsigned
from gym_features.agents.planning.planner import PlanningAgent
from gym_features.agents.q_learning import QLearning
from gym_features.agents.rules import Learner, Step, Traced, Traces, kernel

q_learning = kernel(QLearning.rule)


@kernel
def dyna(agent: Learner, t: Step) -> int:
    action = q_learning(agent, t)
    agent.planner.remember(agent, t)
    if plan(agent, agent.planner.steps, agent.steps + 1):
        action = agent.act(t.next)  # again, by what planning has found
    return action


@kernel
def plan(agent: Learner, updates: int, now: int) -> int:
    planner = agent.planner
    model, q, tally = planner.model, planner.table(agent), planner.model.tally[0]
    if updates == 0 or tally.pairs == 0:
        return 0
    bits, seen = unsigned(agent.random() * 2**53), unsigned(tally.pairs)
    if planner.bonus or q.masked or (model.by_counts and tally.varied):
        for _ in range(updates):
            bits, number = _next_pick(bits, seen)
            reward, next_state = model.sample(number, agent.stream)
            reward += planner.bonus_for(number, now)
            q.update(model.pairs[number], reward, q.best(next_state))
    else:  # the same loop for a plain deterministic world, without reading any history
        for _ in range(updates):
            bits, number = _next_pick(bits, seen)
            pair = model.pairs[number]
            q.update(pair, pair.reward, q.best_of_all(pair.next_state))
    planner.updates[0] += updates
    return updates


@kernel
def _next_pick(bits: np.uint64, count: np.uint64) -> tuple[np.uint64, np.uint64]:
    """A number below `count`, from the top half of Knuth's 64-bit congruential generator.

    The agent's own stream would cost as much as the update, so it only seeds this one, each step.
    """
    bits = bits * unsigned(6364136223846793005) + unsigned(1442695040888963407)
    return bits, (bits >> unsigned(32)) * count >> unsigned(32)


class DynaQ(Traced, PlanningAgent, name="dyna-q"):
    """Q-learning, with further updates from a learnt model. With `bonus=`, it is Dyna-Q+.

    With `planning_steps=0` it equals `QLearning`. Traces, if any, apply to the real steps alone.
    """

    traces = Traces(adds=1)
    rule, planning = staticmethod(dyna), staticmethod(plan)

    usual_settings: ClassVar[Mapping[str, Any]] = {
        "steps": 500_000,
        "learning_rate": 0.2,
        "final_learning_rate": 0.0,
        "exploration": {"epsilon": 0.2},
        "initial_value": "optimistic",
    }
