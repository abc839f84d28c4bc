import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import gym_features  # noqa: F401

TASKS = ["CausalDriving", "LaneKeeping", "OccludedCrossing", "ObstacleDriving"]
DRIVE, BRAKE = 0, 1


def make(task, seed=0, **arguments):
    env = gym.make(f"gym_features/{task}-v0", **arguments)
    env.reset(seed=seed)
    return env


def place_pedestrian(env, gap, steps=40):
    state = env.unwrapped.state
    state.gap, state.crossed, state.crossing_steps = gap, 0, steps


def play(env, choose):
    """The rest of an episode: its observations, actions and rewards, and the last info."""
    steps, ended = [], False
    while not ended:
        action = choose()
        observation, reward, terminated, truncated, info = env.step(action)
        steps.append((observation, action, reward))
        ended = terminated or truncated
    return *map(np.array, zip(*steps, strict=True)), info


@pytest.mark.parametrize("task", TASKS)
def test_gymnasium_accepts_it(task):
    check_env(make(task).unwrapped, skip_render_check=True)


@pytest.mark.parametrize("task", TASKS)
def test_the_expert_never_crashes_and_stays_in_the_spaces(task):
    for seed in range(20):
        env = make(task, seed)
        observations, actions, rewards, info = play(env, env.unwrapped.expert_action)
        assert info == {"collision": False, "off_road": False}
        assert rewards.min() >= 0
        assert env.action_space.contains(actions[-1])
        space = env.observation_space
        assert ((space.low <= observations) & (observations <= space.high)).all()


def test_braking_and_speeding_up_match_the_figures_by_hand():
    env = make("CausalDriving")
    place_pedestrian(env, gap=14)
    rewards = [env.step(BRAKE)[1] for _ in range(13)]
    # 9.2, 8.4, ..., 0.4 m/s, for a tenth of a second each.
    assert env.unwrapped.state.speed == 0
    assert env.unwrapped.state.gap == pytest.approx(14 - 5.76)
    assert sum(rewards) == pytest.approx(0.576)
    assert env.step(DRIVE)[1] == pytest.approx(0.1 * 0.02 - 0.1)
    assert env.unwrapped.state.speed == pytest.approx(0.2)


def test_driving_on_hits_the_pedestrian():
    env = make("CausalDriving")
    place_pedestrian(env, gap=2.5)
    *_, rewards, info = play(env, lambda: DRIVE)
    assert info["collision"]
    assert rewards == pytest.approx([0, 0, -20])


def test_standing_still_is_poor():
    *_, rewards, info = play(make("CausalDriving"), lambda: BRAKE)
    assert not info["collision"]
    assert rewards.sum() < -5


def test_the_lights_differ_only_in_the_light():
    seen = {}
    for light in ("previous", "random", "off"):
        env = make("CausalDriving", seed=3, light=light)
        seen[light], actions, *_ = play(env, env.unwrapped.expert_action)
    assert 0.1 < actions.mean() < 0.9
    assert np.array_equal(seen["previous"][:, 1], actions)
    assert not seen["off"][:, 1].any()
    assert seen["random"][:, 1].mean() == pytest.approx(0.5, abs=0.1)
    assert np.mean(seen["random"][:, 1] == actions) == pytest.approx(0.5, abs=0.1)
    assert np.array_equal(seen["previous"][:, 0], seen["off"][:, 0])
    assert np.std(seen["off"][:-1, 0] - actions[1:]) == pytest.approx(0.5, abs=0.07)


def test_the_hidden_pedestrian_is_seen_for_3_steps_of_30():
    env = make("OccludedCrossing", noise=0)
    while env.step(DRIVE)[0][0] == 0:
        pass
    assert 14 <= env.unwrapped.state.gap <= 18
    seen = [1]
    while env.unwrapped.expert_action() == BRAKE:
        seen.append(env.step(BRAKE)[0][0])
    assert seen == [1] * 3 + [0] * 28


def test_steering_matches_a_naive_model():
    env = make("LaneKeeping", ends_off_road=False)
    state, offset, heading = env.unwrapped.state, 0.0, 0.0
    for steer in np.random.default_rng(0).uniform(-1.5, 1.5, 100):
        advice = 10 * (state.curvature - 0.04 * offset - 0.35 * heading)
        assert env.unwrapped.expert_action() == pytest.approx([np.clip(advice, -1, 1)], abs=1e-6)
        heading += 0.1 * np.clip(steer, -1, 1) - state.curvature
        offset += heading
        _, reward, terminated, _, info = env.step([steer])
        assert (state.offset, state.heading) == pytest.approx((offset, heading))
        assert (info["off_road"], terminated) == (abs(offset) > 2, False)
        assert reward == pytest.approx(0.1 - 20 * info["off_road"])
    assert info["off_road"]


def test_leaving_the_road_ends_the_episode():
    *_, rewards, info = play(make("LaneKeeping"), lambda: [1.0])
    assert info["off_road"]
    assert len(rewards) < 10


def test_side_cameras_see_a_shifted_car_and_steer_back():
    env = make("LaneKeeping")
    observation = env.step(env.unwrapped.expert_action())[0]
    before = env.unwrapped.states.copy()
    views, labels = env.unwrapped.side_cameras()
    assert views - observation == pytest.approx(
        np.array([[0.5, 0.1, 0], [-0.5, -0.1, 0]]), abs=1e-6
    )
    assert (labels - env.unwrapped.expert_action()).ravel() == pytest.approx(
        [-0.55, 0.55], abs=1e-6
    )
    assert env.unwrapped.states == before


def test_the_two_ways_round_differ_in_steering_and_speed_together():
    swerves = []
    for seed in range(60):
        env = make("ObstacleDriving", seed)
        actions = play(env, env.unwrapped.expert_action)[1]
        swerves.append(actions[np.flatnonzero(actions[:, 0])[0]])
    ways, counts = np.unique(np.round(swerves, 5), axis=0, return_counts=True)
    assert ways == pytest.approx(np.array([[-0.6, 0.2], [0.6, 1.0]]))
    assert counts.min() >= 20


def test_the_mean_of_the_two_ways_collides_and_the_mixed_one_skids():
    assert play(make("ObstacleDriving"), lambda: [0.0, 0.6])[-1]["collision"]
    env = make("ObstacleDriving")
    env.unwrapped.state.expert_goes_left = False
    info = play(env, lambda: [env.unwrapped.expert_action()[0], 1.0])[-1]
    assert info["off_road"]
    assert env.unwrapped.state.offset > -2


def test_the_expert_keeps_to_the_side_that_the_car_has_taken():
    env = make("ObstacleDriving").unwrapped
    env.state.gap, env.state.offset, env.state.expert_goes_left = 8, 0.5, False
    assert env.expert_action() == pytest.approx([0.4, 1.0])


@pytest.mark.parametrize("task", TASKS)
def test_the_picture_follows_the_state_and_changes_nothing(task):
    env = make(task, render_mode="rgb_array")
    twin, first = copy.deepcopy(env), env.render()
    for _ in range(7):
        action = env.unwrapped.expert_action()
        env.render()
        assert np.array_equal(env.step(action)[0], twin.step(action)[0])
    assert (first.shape, first.dtype) == ((200, 600, 3), np.uint8)
    assert not np.array_equal(first, env.render())


def test_the_picture_shows_the_light_and_the_pedestrian():
    def shows(color):
        return (env.render() == color).all(axis=2).any()

    env, yellow, red = make("CausalDriving", render_mode="rgb_array"), (255, 210, 31), (228, 87, 46)
    assert (shows(yellow), shows(red)) == (False, False)
    place_pedestrian(env, gap=15)
    env.step(BRAKE)
    assert (shows(yellow), shows(red)) == (True, True)


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("CausalDriving", {"light": "Previous"}, "Did you mean 'previous'"),
        ("CausalDriving", {"noise": -1}, "noise must be"),
        ("OccludedCrossing", {"visible_steps": 0}, "visible_steps must be"),
        ("LaneKeeping", {"ends_off_road": "no"}, "True or False"),
        ("ObstacleDriving", {"hold": 0.5}, "hold must be"),
    ],
)
def test_bad_arguments_are_named(task, arguments, message):
    with pytest.raises(ValueError, match=message):
        make(task, **arguments)


def test_another_tasks_states_are_refused():
    with pytest.raises(ValueError, match="states must be"):
        make("LaneKeeping").unwrapped.expert_actions(make("CausalDriving").unwrapped.states)
