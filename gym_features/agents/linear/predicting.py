"""Using what was learnt: the values of observations, and the actions that they lead to."""

import numpy as np

from gym_features.agents.linear.learner import Learner
from gym_features.agents.linear.stepping import Encoder, checked_action, meet
from gym_features.agents.linear.values import State
from gym_features.envs.compiled.simulation import World
from gym_features.jit import head, kernel


@kernel
def look(agent: Learner, coder: Encoder, point: np.ndarray, legal: np.ndarray) -> State:
    """Given no mask, a table still avoids the actions that it saw masked in this state."""
    state, blocked = meet(agent, coder, point, legal, False), agent.core.blocked
    if len(legal) == 0 and len(blocked) and agent.clock[0].masked:
        members = agent.core.members
        legal = members.legal[0, members.episodes[0].side]
        for action in range(len(legal)):
            legal[action] = not blocked[state.rows[0], action]
        rows, values, size, binary, terminal, _, point, action_values = state
        return State(rows, values, size, binary, terminal, legal, point, action_values)
    return state


def action_values_of(agent: Learner, coder: Encoder, points: np.ndarray, out: np.ndarray) -> None:
    no_mask = head(agent.core.members.legal[0, 0], 0)
    for row in range(len(points)):
        agent.action_values(meet(agent, coder, points[row], no_mask, False), out[row])


def state_values_of(agent: Learner, coder: Encoder, points: np.ndarray, out: np.ndarray) -> None:
    no_mask = head(agent.core.members.legal[0, 0], 0)
    for row in range(len(points)):
        out[row] = agent.state_value(meet(agent, coder, points[row], no_mask, False))


@kernel
def choose_for_point(
    agent: Learner, coder: Encoder, point: np.ndarray, legal: np.ndarray, greedy: bool
) -> int:
    state = look(agent, coder, point, legal)
    return checked_action(agent, state, agent.greedy(state) if greedy else agent.act(state))


def choose_for_points(
    agent: Learner,
    coder: Encoder,
    points: np.ndarray,
    legal: np.ndarray,
    greedy: bool,
    actions: np.ndarray,
) -> None:
    for row in range(len(points)):
        actions[row] = choose_for_point(agent, coder, points[row], legal[row], greedy)


def play_world(
    agent: Learner,
    coder: Encoder,
    world: World,
    greedy: bool,
    first_state: np.ndarray,
    scores: np.ndarray,
    steps: int,
) -> int:
    """Play up to `steps` more steps without learning. Gives how many of `scores` are finished."""
    agent, finished = agent.of(0), 0
    for _ in range(steps):
        score = scores[finished]
        if score.length == 0:
            if len(first_state):
                world.states[0] = first_state[0]
            world.reset()
            agent.begin()
        action = choose_for_point(agent, coder, world.observation, world.legal, greedy)
        reward, terminated, truncated = world.step(action)
        score.total_reward += reward
        score.length += 1
        score.terminated = terminated
        finished += terminated or truncated
        if finished == len(scores):
            break
    return finished
