"""The agent's step: encode, update, choose. Every path calls these same kernels."""

from typing import Protocol

import numpy as np

from gym_features.agents.linear.choosing import NoLegalAction
from gym_features.agents.linear.learner import Learner
from gym_features.agents.linear.members import IDLE
from gym_features.agents.linear.values import State, Step, signed
from gym_features.agents.playing.visits import Notebook
from gym_features.coders.base import active_count, is_binary
from gym_features.envs.compiled.simulation import World
from gym_features.jit import head, kernel
from gym_features.jit.guessing import guessed, rarely


class NeedsRoom(Exception):
    """Raised before a step changes anything: enlarge the arrays, and call again."""


class BadReward(ValueError):
    def __init__(self, *_: object) -> None:
        super().__init__("The environment's reward must be a finite number, not NaN or infinite.")


class Encoder(Protocol):
    """A coder's `kernel`."""

    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int: ...


@kernel
def advance(
    agent: Learner,
    coder: Encoder,
    notebook: Notebook,
    point: np.ndarray,
    legal: np.ndarray,
    reward: float,
    terminated: bool,
    truncated: bool,
    given: int,
) -> int:
    """Learn from the outcome of the member's action, or start its episode if it is IDLE.

    Gives the next action, or IDLE at the episode's end.
    """
    episode, clock = agent.core.members.episodes[agent.member], agent.clock[0]
    state, action = current_state(agent, coder), episode.action
    if rarely(action == IDLE):
        episode.length, episode.total_reward, terminated, truncated = 0, 0.0, False, False
        agent.begin()
    elif not np.isfinite(reward):
        raise BadReward
    reached, ended = meet(agent, coder, point, legal, terminated), terminated or truncated
    note_mask(agent, reached)
    if not terminated:
        notebook.note(point)
    if rarely(action == IDLE):
        next_action = agent.act(reached)
    else:
        clock.scale = max(clock.scale, abs(reward))
        number, ratio = episode.length, agent.ratio(action)
        t = Step(state, action, reward, reached, terminated, truncated, ended, number, ratio)
        episode.action, episode.given = IDLE, given
        next_action = _or_chosen(agent.rule(t), agent, t)
        episode.length += 1
        episode.total_reward += reward
        if rarely(ended):
            agent.end_episode(t)
            agent.core.history.note_episode(clock, episode)
        agent.core.history.note_step(clock, reward)
    episode.action = next_action = IDLE if ended else checked_action(agent, reached, next_action)
    return next_action


@kernel
def _or_chosen(returned: int | None, agent: Learner, t: Step) -> int:
    if returned is None:
        return IDLE if t.terminated else agent.next_action(t)
    return returned


@kernel
def meet(
    agent: Learner, coder: Encoder, point: np.ndarray, legal: np.ndarray, terminal: bool
) -> State:
    """Make `point` the member's current state."""
    members, member = agent.core.members, agent.member
    episode = members.episodes[member]
    side, count, masked = (signed(episode.side) + 1) & 1, 0, len(legal) > 0 and not terminal
    if not rarely(terminal):
        count = coder.activate(point, members.rows[member, side], members.values[member, side])
        _keep_point(members.points, member, side, point)
    if masked:
        kept, allowed = members.legal[member, side], False
        for action in range(len(agent.core.actions)):
            kept[action] = entry = legal[action] != 0
            allowed |= entry
        if not allowed:
            raise NoLegalAction
    episode.side, episode.active, episode.masked = side, count, masked
    return _state(agent, coder, side, count, masked, terminal)


@kernel
def current_state(agent: Learner, coder: Encoder) -> State:
    episode = agent.core.members.episodes[agent.member]
    return _state(agent, coder, signed(episode.side), signed(episode.active), episode.masked, False)


@kernel
def _state(
    agent: Learner, coder: Encoder, side: int, count: int, masked: bool, terminal: bool
) -> State:
    members, member, actions = agent.core.members, agent.member, len(agent.core.actions)
    action_values = members.action_values[member, side]
    size = active_count(coder, count)
    count = 0 if terminal else size
    return State(
        head(members.rows[member, side], count),
        head(members.values[member, side], count),
        size,
        is_binary(coder),
        terminal,
        head(members.legal[member, side], actions if masked else 0),
        _kept_point(members.points, member, side, head(action_values, 0))[0],
        head(action_values, actions),
    )


@kernel
def _keep_point(points: np.ndarray | None, member: int, side: int, point: np.ndarray) -> None:
    if points is not None:
        for index in range(points.shape[2]):
            points[member, side, index] = point[index]


@kernel
def _kept_point(points: np.ndarray | None, member: int, side: int, empty: np.ndarray) -> tuple:
    """In a tuple, as a kernel cannot return an array by itself."""
    if points is None:
        return (empty,)
    return (points[member, side],)


@kernel
def note_mask(agent: Learner, state: State) -> None:
    """Remember what was forbidden, for planning and for `predict`."""
    clock, blocked, actions = agent.clock[0], agent.core.blocked, len(agent.core.actions)
    if len(state.legal) and len(blocked):
        remembered, as_before = blocked[state.rows[0]], 1
        for action in range(actions):
            as_before &= remembered[action] ^ state.legal[action]
        if rarely(not as_before):
            clock.masked = True
            for action in range(actions):
                clock.masks_vary |= remembered[action] == state.legal[action] == 1
                remembered[action] = 1 - state.legal[action]
    elif len(state.legal) and not clock.masked:
        for action in range(actions):
            clock.masked |= state.legal[action] == 0


@kernel
def checked_action(agent: Learner, state: State, action: int) -> int:
    if not 0 <= action <= agent.core.last_action:
        raise IndexError("The rule chose an action that is not from 0 to n_actions - 1.")
    if len(state.legal) > agent.core.last_action and state.legal[action] == 0:
        raise ValueError("The rule chose a masked action. Choose among `agent.evaluate(state)`.")
    return action


@kernel
def check_room(agent: Learner, count: int) -> None:
    """Raise NeedsRoom unless each of the `count` members can take one more step."""
    fits = agent.core.history.has_room(agent.clock[0].episodes + count) and agent.has_room(count)
    for member in range(count):
        fits &= agent.of(member).fits()
    if not fits:
        raise NeedsRoom


# The entry points, for `bind`.


def run_world(
    agent: Learner, coder: Encoder, notebook: Notebook, world: World, steps: int, episodes: int
) -> None:
    """The compiled path: learn until the clock shows `steps` steps or `episodes` episodes."""
    agent, one = agent.of(0), signed(1)  # constants, which the compiler can use
    clock, action = agent.clock[0], agent.core.members.episodes[0].action
    point, legal = world.observation, world.legal
    while clock.steps < steps and clock.episodes < episodes:
        check_room(agent, one)
        if rarely(action == IDLE):
            world.reset()
            reward, terminated, truncated = 0.0, False, False
        else:
            reward, terminated, truncated = world.step(action)
        chosen = advance(agent, coder, notebook, point, legal, reward, terminated, truncated, IDLE)
        action = guessed(chosen, action)  # actions tend to repeat


def step_one(
    agent: Learner,
    coder: Encoder,
    notebook: Notebook,
    point: np.ndarray,
    observation: np.ndarray,
    legal: np.ndarray,
    reward: float,
    terminated: bool,
    truncated: bool,
    given: int,
) -> int:
    """The Gym path, and the user's own loop: take in what `reset` or `step` gave.

    `observation` is empty if it is in `point` already. Copying it here is quicker than in NumPy.
    """
    agent = agent.of(0)
    check_room(agent, signed(1))
    for index in range(len(observation)):
        point[index] = observation[index]
    return advance(agent, coder, notebook, point, legal, reward, terminated, truncated, given)


def step_members(
    agent: Learner,
    coder: Encoder,
    notebook: Notebook,
    chosen: np.ndarray,
    points: np.ndarray,
    legal: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> None:
    """The Gym path for the chosen members of a vector environment."""
    check_room(agent, len(chosen))
    for member in range(len(chosen)):
        if chosen[member]:
            own = agent.of(member)
            outcome = rewards[member], terminated[member], truncated[member], IDLE
            _shift_old_value(own, coder, 1.0)
            advance(own, coder, notebook, points[member], legal[member], *outcome)
            _shift_old_value(own, coder, -1.0)


@kernel
def _shift_old_value(agent: Learner, coder: Encoder, sign: float) -> None:
    action = agent.core.members.episodes[agent.member].action
    if action != IDLE:
        agent.shift_old_value(current_state(agent, coder), action, sign)
