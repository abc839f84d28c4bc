"""What holds for every environment that the package registers."""

import copy
import functools
import multiprocessing
import operator
import pickle
import warnings
from collections import Counter
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

import gym_features  # noqa: F401

IDS = [name for name, spec in gym.registry.items() if spec.namespace == "gym_features"]
# Arguments that are not the defaults, under which episodes are short and random.
VARIED = {
    "Pond": {"noise": 0.2, "start": [0.6, 0.9]},
    "RandomWalk": {"size": 30, "jump": 10},
    "AccessControl": {"servers": 2, "free_chance": 0.5},
    "DynaMaze": {"layout": ["S.#", "S.G"], "slip": 0.3},
    "BlockingMaze": {"layout": "S.\n#G", "changed_layout": "S#\n.G", "change_step": 20},
    "ShortcutMaze": {"scale": 2, "slip": 0.5, "change_step": 3},
}
POND = "gym_features/Pond-v0"
every_id = pytest.mark.parametrize("env_id", IDS)
WITH_PICTURES = [name for name in IDS if "human" in gym.make(name).metadata["render_modes"]]
every_picture = pytest.mark.parametrize("env_id", WITH_PICTURES)


def varied(env_id):
    return VARIED.get(gym.spec(env_id).name, {})


def play(env, seed=None, steps=40):
    """All that `env` gives under fixed actions. With no seed, it carries on from where it is."""
    space = copy.deepcopy(env.action_space)
    space.seed(0)
    results = [] if seed is None else [env.reset(seed=seed)]
    for _ in range(steps):
        results.append(env.step(space.sample()))
        if np.ndim(results[-1][2]) == 0 and any(results[-1][2:4]):
            results.append(env.reset())
    return tuple(results)


def test_each_has_a_row_in_the_manual():
    docs = Path(__file__).parents[2] / "docs"
    manual = "".join((docs / page).read_text("utf-8") for page in ("environments.md", "driving.md"))
    assert len(IDS) == 13
    assert [name for name in IDS if name.partition("/")[2] not in manual] == []


@every_id
def test_the_docstring_gives_the_registered_time_limit(env_id):
    env = gym.make(env_id)
    limit = env.spec.max_episode_steps
    assert limit is None or f"time limit is {limit} steps" in type(env.unwrapped).__doc__


@every_id
def test_gymnasiums_checker_has_no_complaint(env_id):
    env = gym.make(env_id).unwrapped
    env.reset(seed=0)  # compiling may warn, and the checker must not
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        warnings.filterwarnings("ignore", module="pygame")
        check_env(env)


@every_id
def test_sb3s_checker_has_no_complaint(env_id):
    from stable_baselines3.common.env_checker import check_env as sb3_check_env

    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        sb3_check_env(gym.make(env_id))


@every_picture
def test_the_picture_follows_the_state_and_changes_nothing(env_id):
    env = gym.make(env_id, render_mode="rgb_array")
    env.reset(seed=0)
    first = env.render()
    assert first.dtype == np.uint8 and first.shape[2] == 3 and first.std() > 5
    frames = []
    for steps in (1, 4, 7):
        play(env, steps=steps)
        frames.append(env.render())
    assert all(frame.shape == first.shape for frame in frames)
    assert any((frame != first).any() for frame in frames)
    unwatched = gym.make(env_id)
    unwatched.reset(seed=0)
    for steps in (1, 4, 7):
        play(unwatched, steps=steps)
    assert data_equivalence(play(env), play(unwatched), exact=True)


@every_picture
def test_the_window_shows_the_picture(env_id):
    import pygame

    env = gym.make(env_id, render_mode="human")
    env.reset(seed=0)
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    np.testing.assert_array_equal(shown, env.unwrapped.picture())
    env.close()
    env.close()


@every_id
@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_native_vector_equals_a_sync_vector(env_id, mode):
    common = {"max_episode_steps": 12, **varied(env_id)}
    native = gym.make_vec(env_id, 4, autoreset_mode=mode, **common)
    sync = gym.make_vec(env_id, 4, "sync", vector_kwargs={"autoreset_mode": mode}, **common)
    assert type(native).__name__ == "CompiledVectorEnv"
    assert (native.observation_space, native.action_space) == (
        sync.observation_space,
        sync.action_space,
    )
    native.action_space.seed(0)
    ends = 0
    for seed in (5, None, [9, None, 3, None]):
        assert data_equivalence(native.reset(seed=seed), sync.reset(seed=seed), exact=True)
        for _ in range(30):
            actions = native.action_space.sample()
            ours, theirs = native.step(actions), sync.step(actions)
            assert_same_step(ours, theirs)
            ended = ours[2] | ours[3]
            ends += ended.sum()
            if mode is AutoresetMode.DISABLED and ended.any():
                resets = [env.reset(options={"reset_mask": ended}) for env in (native, sync)]
                assert data_equivalence(*resets, exact=True)
    assert ends >= 24


@pytest.mark.parametrize("env_id", [name for name in IDS if hasattr(gym.make(name).unwrapped, "P")])
def test_steps_are_drawn_as_p_says(env_id):
    arguments = varied(env_id) | ({"change_step": 10**9} if "change_step" in varied(env_id) else {})
    single, envs = gym.make(env_id, **arguments).unwrapped, gym.make_vec(env_id, 200, **arguments)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    table, states = single.P, envs.states[envs.states.dtype.names[0]]
    assert (single.initial_state_distrib[states] > 0).all()
    seen, foreseen, surprises = Counter(), Counter(), []
    resetting = np.zeros(200, bool)
    for _ in range(40):
        before, actions = states.copy(), envs.action_space.sample()
        _, rewards, ended, _, _ = envs.step(actions)
        for member in np.flatnonzero(~resetting):
            pair = before[member], actions[member]
            seen[*pair, states[member], ended[member]] += 1
            for chance, target, reward, ends in table[pair[0]][pair[1]]:
                foreseen[*pair, target, ends] += chance
                rewards[member] -= chance * reward
            surprises.append(rewards[member])
        resetting = ended
    assert set(seen) <= set(foreseen)
    assert all(abs(seen[key] - count) <= 4 * count**0.5 + 2 for key, count in foreseen.items())
    assert abs(np.mean(surprises)) < 0.03


def batches(env_id, **arguments):
    return [gym.make_vec(env_id, 3, mode, **arguments) for mode in ("vector_entry_point", "sync")]


@pytest.mark.parametrize("look_first", [False, True])
def test_members_have_the_generators_of_a_sync_vector(look_first):
    def story(batch):
        if look_first:
            assert len(set(batch.np_random_seed)) == 3
        batch.reset(seed=5)
        told = [batch.np_random_seed, [rng.random() for rng in batch.np_random], play(batch)]
        batch.set_attr("np_random", [np.random.default_rng(seed) for seed in (1, 2, 3)])
        told += [play(batch), batch.reset(seed=[None, 8, None]), batch.np_random_seed, play(batch)]
        return tuple(told)

    ours, theirs = batches(POND)
    np.testing.assert_equal(story(ours), story(theirs))
    with pytest.raises(ValueError, match="seed must be a whole number"):
        ours.reset(seed=1.5)


@pytest.mark.parametrize("clone", [lambda env: env, copy.deepcopy])
def test_members_are_read_and_changed_as_in_a_sync_vector(clone):
    def story(batch):
        batch.reset(seed=0)
        batch.set_attr("note", ["a", "b", "c"])
        members = batch.get_attr("unwrapped")
        members[1].dynamics = members[1].dynamics._replace(noise=0.3)
        batch.set_attr("_max_episode_steps", [4, 500, 9])
        told = [play(batch)]
        batch = clone(batch)
        members = batch.get_attr("unwrapped")
        members[2].state.x = 0.125
        told += [play(batch), [(each.state.x, each.spec.kwargs) for each in members]]
        batch.set_attr("dynamics", [members[0].dynamics._replace(current=0.5)] * 3)
        told += [play(batch), batch.get_attr("note"), batch.call("picture")]
        with pytest.raises(ValueError, match="3"):
            batch.set_attr("note", [1, 2])
        with pytest.raises(AttributeError, match="absent"):
            batch.get_attr("absent")
        return told

    np.testing.assert_equal(*map(story, batches(POND, noise=0.02)))


def assert_same_step(ours, theirs):
    assert data_equivalence(ours[:4], theirs[:4], exact=True)
    finals = [step[4].pop("final_obs", ()) for step in (ours, theirs)]
    np.testing.assert_equal(*map(list, finals))
    assert data_equivalence(ours[4], theirs[4], exact=True)


@every_id
def test_the_spec_rebuilds_the_environment_through_json(env_id):
    env = gym.make(env_id, **varied(env_id))
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert data_equivalence(play(rebuilt, seed=1), play(env, seed=1), exact=True)


@every_id
@pytest.mark.parametrize("make", [gym.make, functools.partial(gym.make_vec, num_envs=3)])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_carries_on_alike_and_by_itself(env_id, make, clone):
    env = make(env_id, **varied(env_id))
    fresh = clone(env)
    assert data_equivalence(play(env, seed=2), play(fresh, seed=2), exact=True)
    twin = clone(env)
    assert data_equivalence(play(twin), play(env), exact=True)


@every_id
def test_results_are_not_overwritten_by_later_steps(env_id):
    for env in (gym.make(env_id), gym.make_vec(env_id, 2)):
        results = play(env, seed=0, steps=3)
        kept = copy.deepcopy(results)
        play(env)
        assert data_equivalence(results, kept, exact=True)


def test_every_id_works_in_a_spawned_worker():
    env_ids = [f"gym_features:{env_id}" for env_id in IDS]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        made_there = pool.map(gym.make, env_ids)
        start_there = pool.map(operator.methodcaller("reset", seed=3), made_there)
    start_here = [gym.make(env_id).reset(seed=3) for env_id in IDS]
    assert data_equivalence(tuple(start_there), tuple(start_here), exact=True)


def test_an_async_vector_spawns_its_members():
    env_id = "gym_features:gym_features/Pond-v0"
    spawned = gym.make_vec(env_id, 1, "async", vector_kwargs={"context": "spawn"})
    assert data_equivalence(play(spawned, 0), play(gym.make_vec(env_id, 1), 0), exact=True)
    spawned.close()


def test_sb3_spawns_its_members():
    from stable_baselines3.common.vec_env import SubprocVecEnv

    make = functools.partial(gym.make, "gym_features:gym_features/DynaMaze-v0")
    spawned = SubprocVecEnv([make], start_method="spawn")
    assert spawned.reset().tolist() == [18]
    assert spawned.step(np.array([0]))[0].tolist() == [9]
    spawned.close()
