import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import gym_features as gf
from gym_features.agents import DynaQ

UP, RIGHT, DOWN, LEFT = range(4)


def maze(name="Dyna", **arguments):
    return gym.make(f"gym_features/{name}Maze-v0", **arguments).unwrapped


def cells(mask):
    return set(map(tuple, np.argwhere(mask).tolist()))


def walk(env, actions):
    return [env.step(action)[:3] for action in actions]


def test_the_dyna_maze_is_the_books():
    env = maze()
    assert cells(env.layout.walls) == {(1, 2), (2, 2), (3, 2), (0, 7), (1, 7), (2, 7), (4, 5)}
    assert (cells(env.layout.starts), cells(env.layout.goals)) == ({(2, 0)}, {(0, 8)})
    assert env.shortest_path == 14
    assert gf.optimal_values(env, 0.95)[18] == pytest.approx(0.95**13)
    assert -gf.policy_values(costing_each_step(env))[18] == pytest.approx(868.7, abs=0.05)


def costing_each_step(env):
    for row in env.P.values():
        for outcomes in row.values():
            outcomes[:] = [(chance, cell, -1.0, ended) for chance, cell, _, ended in outcomes]
    return env


def test_walls_and_borders_block_and_only_the_goal_pays():
    env = maze()
    assert env.reset() == (18, {})
    assert walk(env, [LEFT, RIGHT, RIGHT]) == [(18, 0, False), (19, 0, False), (19, 0, False)]
    *way, last = walk(env, [DOWN] * 2 + [RIGHT] * 2 + [UP] + [RIGHT] * 5 + [UP] * 3)
    assert last == (8, 1, True) and not any(reward or ended for _, reward, ended in way)


@pytest.mark.parametrize(
    ("name", "step", "columns", "lengths"),
    [
        ("Blocking", 1000, (range(8), range(1, 9)), (10, 16)),
        ("Shortcut", 3000, (range(1, 9), range(1, 8)), (16, 10)),
    ],
)
def test_the_wall_moves_on_time_and_p_follows(name, step, columns, lengths):
    def check(phase):
        assert env.changed == phase and env.shortest_path == lengths[phase]
        assert cells(env.layout.walls) == {(3, column) for column in columns[phase]}
        assert gf.optimal_values(env, 0.9)[48] == pytest.approx(0.9 ** (lengths[phase] - 1))

    env = maze(name)
    assert env.reset(seed=0)[0] == 48
    walk(env, [DOWN] * (step - 1))
    env.reset()
    check(0)
    env.step(DOWN)
    env.reset()
    check(1)
    assert env.clock == step
    env.reset(seed=0)
    check(0)
    assert env.clock == 0


@pytest.mark.parametrize(("change_step", "reached"), [(7, 35), (6, 44)])
def test_the_last_step_before_the_change_meets_the_old_wall(change_step, reached):
    env = maze("Blocking", change_step=change_step)
    env.reset(seed=0)
    assert walk(env, [RIGHT] * 5 + [UP] * 2)[-1][0] == reached


def test_an_agent_that_a_thick_wall_closes_over_can_walk_out():
    env = maze("Blocking", scale=3, change_step=0)
    env.reset()
    env.state.cell = 10 * 27 + 25  # the middle of the gap that has closed
    assert [cell // 27 for cell, _, _ in walk(env, [DOWN, DOWN, UP])] == [11, 12, 12]


@pytest.mark.parametrize("compiled", [True, False])
def test_evaluation_leaves_the_training_mazes_clock_alone(compiled):
    env = gym.make("gym_features/BlockingMaze-v0")
    agent = DynaQ(env, 1.0, 0.95, planning_steps=50, bonus=1e-4, seed=0).learn(20_000)
    lengths = gf.evaluate(agent, env, episodes=3, compiled=compiled).lengths
    assert lengths.tolist() == [16] * 3 and env.unwrapped.clock == 20_000

    def judge(agent):
        gf.evaluate(agent, episodes=2, max_steps=700, compiled=compiled)

    watched = DynaQ(env, seed=1).learn(1500, judge, callback_interval=400)
    assert env.unwrapped.clock == 1500
    np.testing.assert_array_equal(watched.weights, DynaQ(env, seed=1).learn(1500).weights)


def test_scale_makes_each_cell_a_square():
    env = maze(layout=["S#", ".G"], scale=2, render_mode="ansi")
    env.reset()
    env.step(DOWN)
    assert env.render() == "S.##\nA.##\n..GG\n..GG\n"
    assert env.shortest_path == 4
    assert maze(scale=10).observation_space == gym.spaces.Discrete(5400)


def test_slips_go_sideways_as_often_as_p_says():
    arguments = {"layout": ["...", ".S.", "..G"], "slip": 0.3}
    assert maze(**arguments).P[4][UP] == [
        (0.7, 1, 0, False),
        (0.15, 5, 0, False),
        (0.15, 3, 0, False),
    ]
    envs = gym.make_vec("gym_features/DynaMaze-v0", 2000, **arguments)
    envs.reset(seed=0)
    shares = np.bincount(envs.step(np.full(2000, UP))[0], minlength=9) / 2000
    np.testing.assert_allclose(shares, [0, 0.7, 0, 0.15, 0, 0.15, 0, 0, 0], atol=0.035)


def test_each_of_several_starts_is_used():
    env = maze(layout="S.S\n#G#")
    env.reset(seed=0)
    assert np.mean([env.reset()[0] for _ in range(400)]) == pytest.approx(1, abs=0.2)
    assert env.initial_state_distrib.tolist() == [0.5, 0, 0.5, 0, 0, 0]


@given(st.lists(st.sampled_from("..#"), min_size=20, max_size=20), st.permutations(range(20)))
def test_a_random_layout_is_taken_exactly_if_its_goal_can_be_reached(marks, order):
    grid = np.array(marks)
    grid[order[:2]] = "S", "G"
    rows = ["".join(row) for row in grid.reshape(4, 5)]
    regions = ndimage.label(grid.reshape(4, 5) != "#")[0].ravel()
    if regions[order[0]] != regions[order[1]]:
        with pytest.raises(ValueError, match="no reachable goal"):
            maze(layout=rows)
        return
    env = maze(layout=rows)
    policy, (cell, _) = gf.optimal_policy(env, 0.9), env.reset()
    for _ in range(env.shortest_path):
        (expected,) = env.P[cell][policy[cell]]
        cell, reward, terminated, _, _ = env.step(policy[cell])
        assert (1, cell, reward, terminated) == expected and grid[cell] != "#"
    assert terminated and reward == 1


@pytest.mark.parametrize(
    "text",
    [
        "S.#\n..G",
        "\ufeffS.#\r\n..G\r\n",
        "\n    s.#\n\n    ..g  \n  ",
        ["S.#\n", "..G\n"],
        ("S.#", "..G"),
    ],
)
def test_a_layout_may_be_typed_or_saved_in_any_usual_way(text):
    env = maze(layout=text, render_mode="ansi")
    env.reset()
    assert env.render() == "A.#\n..G\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"layout": "S..\n..\n..G"}, "layout is ragged: row 1"),
        ({"layout": "...\n..G"}, "layout has no start"),
        ({"layout": ""}, "layout has no start"),
        ({"layout": "S.."}, "layout has no goal"),
        ({"layout": "S.G\n###\n.S."}, "no reachable goal.* row 2, column 1"),
        ({"layout": "S.G\n.x."}, "'X' in row 1, column 1"),
        ({"layout": "S . G"}, "' ' in row 0, column 1"),
        ({"layout": "S" * 2**20 + "G"}, "layout is over the limit"),
        ({"layout": [[0, 1]]}, "layout must be text"),
        ({"scale": 0}, "scale"),
        ({"scale": 1.5}, "scale"),
        ({"scale": 10**6}, "scale .* 1 to 139"),
        ({"slip": -0.1}, "slip"),
        ({"slip": float("nan")}, "slip"),
        ({"change_step": 5}, "both changed_layout and change_step"),
        ({"name": "Blocking", "change_step": -1}, "change_step"),
        ({"name": "Blocking", "layout": "SG"}, "changed_layout has .* in one size"),
        ({"name": "Blocking", "layout": "S.G", "changed_layout": "S#G"}, "changed_layout has no"),
        ({"name": "Blocking", "layout": "S.G", "changed_layout": "SG."}, "only move walls"),
        ({"name": "Blocking", "layout": "..SG", "changed_layout": ".#SG"}, "shut in .* column 0"),
    ],
)
def test_a_bad_argument_is_refused_with_its_cause(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        maze(**arguments)


def test_a_cell_outside_the_maze_reaches_no_memory():
    env = maze()
    env.reset()
    env.state.cell = 54
    with pytest.raises(ValueError, match="not in the maze"):
        env.step(UP)


def test_the_agent_can_be_seen_in_a_large_maze():
    env = maze(scale=60, render_mode="rgb_array")
    env.reset()
    picture = env.render().astype(int)
    assert picture.shape == (360, 540, 3) and (picture[..., 0] - picture[..., 2] > 150).sum() > 15
