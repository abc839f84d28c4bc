"""The book's experiments as its pseudocode gives them, with nothing from the package.

Each function is one run, on random numbers from `rng`.
"""

import numpy as np
from numba import njit


def solved_walk(size, jump):
    """The true values, and the on-policy distribution."""
    states = np.arange(size)
    apart = abs(states[:, None] - states)
    chain = ((apart > 0) & (apart <= jump)) / (2 * jump)
    rewards = (np.maximum(states + jump - size + 1, 0) - np.maximum(jump - states, 0)) / (2 * jump)
    visits = np.linalg.solve(np.eye(size) - chain.T, states == (size - 1) // 2)
    return np.linalg.solve(np.eye(size) - chain, rewards), visits / visits.sum()


@njit
def walk_episode(rng, size, jump):
    path = [(size - 1) // 2]
    while 0 <= path[-1] < size:
        path.append(path[-1] + (1 + int(rng.random() * jump)) * (1 if rng.random() < 0.5 else -1))
    return np.array(path[:-1]), 1.0 if path[-1] > 0 else -1.0


def early_error(rng, learn, truth, jump=1, width=1):
    """The mean RMS error after each of 10 episodes. `learn(values, groups, reward)` takes one."""
    values, errors = np.zeros(len(truth) // width), []
    for _ in range(10):
        path, reward = walk_episode(rng, len(truth), jump)
        learn(values, path // width, reward)
        errors.append(np.sqrt(np.mean((values.repeat(width) - truth) ** 2)))
    return np.mean(errors)


def n_step_td(values, path, reward, *, n, step):
    for time, state in enumerate(path):
        target = values[path[time + n]] if time + n < len(path) else reward
        values[state] += step * (target - values[state])


def offline_lambda_return(values, path, reward, *, decay, step):
    """Equation 12.3, term by term."""
    targets = []
    for time in range(len(path)):
        later = values[path[time + 1 :]]
        weights = decay ** np.arange(len(later) + 1)
        targets.append((1 - decay) * weights[:-1] @ later + weights[-1] * reward)
    for state, target in zip(path, targets, strict=True):
        values[state] += step * (target - values[state])


def true_online_td(values, path, reward, *, decay, step):
    trace, old = np.zeros_like(values), 0.0
    for time, state in enumerate(path):
        now, following = values[state], values[path[time + 1]] if time + 1 < len(path) else 0.0
        error = following - now + reward * (time + 1 == len(path))
        trace *= decay
        trace[state] += 1 - step * trace[state]
        values += step * (error + now - old) * trace
        values[state] -= step * (now - old)
        old = following


@njit
def gradient_monte_carlo(rng, features, step, episodes):
    weights = np.zeros(features.shape[1])
    for _ in range(episodes):
        path, reward = walk_episode(rng, 1000, 100)
        for state in path:
            error = reward
            for index in range(len(weights)):
                error -= weights[index] * features[state, index]
            for index in range(len(weights)):
                weights[index] += step * error * features[state, index]
    return weights


@njit
def car_tiles(position, velocity, action):
    """Tiling t is shifted by (t, 3t) / 8 of a tile."""
    tiles = np.zeros(8, np.int64)
    for t in range(8):
        column = int((min(position, 0.5) + 1.2) / 1.7 * 8 + t / 8)
        row = int((velocity + 0.07) / 0.14 * 8 + 3 * t % 8 / 8)
        tiles[t] = ((action * 8 + t) * 9 + column) * 9 + row
    return tiles


@njit
def total(weights, tiles):
    value = 0.0
    for tile in tiles:
        value += weights[tile]
    return value


@njit
def car_sarsa(rng, episodes, step, n, decay):
    """Each episode's steps under greedy n-step SARSA; with `decay`, SARSA(lambda), replacing."""
    weights, lengths = np.zeros(3 * 8 * 81), np.zeros(episodes)
    visited = np.zeros((100_000, 8), np.int64)
    for episode in range(episodes):
        position, velocity = -0.6 + 0.2 * rng.random(), 0.0
        trace, end, time = np.zeros(len(weights)), len(visited), 0
        while time - n < end:
            if time < end:
                action, best = 0, -np.inf
                for option in range(3):
                    value = total(weights, car_tiles(position, velocity, option))
                    if value + 1e-9 * rng.random() > best:
                        action, best = option, value + 1e-9 * rng.random()
                visited[time] = car_tiles(position, velocity, action)
                velocity += 0.001 * (action - 1) - 0.0025 * np.cos(3 * position)
                velocity = min(max(velocity, -0.07), 0.07)
                position += velocity
                if position <= -1.2:
                    position, velocity = -1.2, 0.0
                if position >= 0.5:
                    end = time + 1
            if time >= n:
                target = total(weights, visited[time]) - n if time < end else time - n - end
                change = step / 8 * (target - total(weights, visited[time - n]))
                for tile in visited[time - n]:
                    trace[tile] = 1.0
                    weights[tile] += change * (decay == 0)
                for tile in range(len(weights) if decay else 0):
                    weights[tile] += change * trace[tile]
                    trace[tile] *= decay
            time += 1
        lengths[episode] = end
    return lengths


def maximization_bias(rng, double, runs):
    """Whether each episode of all `runs` went left, in percent."""
    in_a, in_b = np.zeros((2, runs, 2)), np.zeros((2, runs, 10))
    run, lefts = np.arange(runs), []

    def best(values):
        return (values + 1e-12 * rng.random(values.shape)).argmax(axis=1)

    def act(tables):
        explores = rng.random(runs) < 0.1
        return np.where(explores, rng.integers(tables.shape[2], size=runs), best(tables.sum(0)))

    for _ in range(300):
        action = act(in_a)
        left = action == 0
        own, own_in_b = rng.integers(2, size=(2, runs)) * double
        future = left * in_b[(1 - own) * double, run, best(in_b[own, run])]
        in_a[own, run, action] += 0.1 * (future - in_a[own, run, action])
        chosen = own_in_b, run, act(in_b)
        in_b[chosen] += 0.1 * left * (rng.normal(-0.1, 1, runs) - in_b[chosen])
        lefts.append(100.0 * left)
    return np.transpose(lefts)


@njit
def access_control(rng, steps):
    """Differential SARSA's average reward, and its values by free servers, priority and action."""
    values, average = np.zeros((11, 4, 2)), 0.0
    free, priority, action = 10, 0, 0
    for _ in range(steps):
        serves = action == 1 and free > 0
        now_free, now_priority = free - serves, int(4 * rng.random())
        for _ in range(10 - now_free):
            now_free += rng.random() < 0.06
        options = values[now_free, now_priority]
        explores = rng.random() < 0.1 or options[0] == options[1]
        now_action = int(rng.random() < 0.5 if explores else options[1] > options[0])
        error = (
            serves * 2**priority - average + options[now_action] - values[free, priority, action]
        )
        average += 0.01 * error
        values[free, priority, action] += 0.01 * error
        free, priority, action = now_free, now_priority, now_action
    return average, values


BAIRD = np.array(
    [[2 * (i == state) for i in range(7)] + [1] for state in range(6)] + [[0] * 6 + [1, 2]]
)


def baird(rng, step, correction_step, runs):
    """The weights of all `runs` after 1,000 steps of TDC, or with no correction of plain TD."""
    weights, correction = np.tile([1.0] * 6 + [10, 1], (runs, 1)), np.zeros((runs, 8))
    here = BAIRD[rng.integers(7, size=runs)]
    for _ in range(1000):
        solid = rng.random(runs) < 1 / 7
        there, ratio = BAIRD[np.where(solid, 6, rng.integers(6, size=runs))], 7 * solid[:, None]
        error = (weights * (0.99 * there - here)).sum(axis=1, keepdims=True)
        foreseen = (correction * here).sum(axis=1, keepdims=True)
        weights += step * ratio * (error * here - 0.99 * foreseen * there)
        correction += correction_step * ratio * (error - foreseen) * here
        here = there
    return weights


def expected_baird(step, correction_step):
    """The weights after 1,000 sweeps, in closed form: the mean update is linear."""
    a = BAIRD.T @ (BAIRD - 0.99 * BAIRD[6]) / 7
    c = BAIRD.T @ BAIRD / 7
    change = np.block([[-step * a, step * (a.T - c)], [-correction_step * a, -correction_step * c]])
    start = [1] * 6 + [10, 1] + [0] * 8
    return (np.linalg.matrix_power(np.eye(16) + change, 1000) @ start)[:8]
