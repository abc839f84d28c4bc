import random
import signal
from types import SimpleNamespace

import gymnasium as gym
import numba
import numpy as np
import pytest
from gymnasium import spaces
from toys import Sampler

import gym_features as gf
from gym_features.agents import Sarsa
from gym_features.agents.registry import agent_class, agent_names
from gym_features.experiments.recipes import recipe_for
from gym_features.experiments.runs import new_folder, saved_recipe


class Walk(gym.Env):
    """From 0 towards a goal on a line, paying the distance. It has no end, and counts its calls."""

    action_space = spaces.Discrete(3)

    def __init__(self, low=-1.0, high=1.0, goal=0.5, stride=0.1, at_step=lambda steps: None):
        self.observation_space = spaces.Box(low, high, (1,))
        self.goal, self.stride, self.at_step = goal, stride, at_step
        self.steps = self.resets = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.resets = 0.0, self.resets + 1
        return np.float32([self.x]), {}

    def step(self, action):
        self.at_step(self.steps)
        self.steps += 1
        self.x += (action - 1) * self.stride
        return np.float32([self.x]), -abs(self.x - self.goal), False, False, {}


def sarsa_recipe(env, **settings):
    return recipe_for(env, "sarsa", settings=settings)


@pytest.mark.slow
@pytest.mark.parametrize(("env_id", "floor"), [("CartPole-v1", 490), ("Acrobot-v1", -75)])
def test_tuned_settings_solve_classic_control(env_id, floor):
    assert gf.evaluate(gf.train(env_id), env_id).mean > floor


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Taxi-v4", "CliffWalking-v1"])
def test_tuned_settings_find_an_optimal_policy(env_id):
    env, agent = gym.make(env_id), gf.train(env_id)
    policy, _ = agent.predict(np.arange(env.observation_space.n), deterministic=True)
    shortfall = gf.optimal_values(env, agent.gamma) - gf.policy_values(env, policy, agent.gamma)
    assert shortfall @ env.unwrapped.initial_state_distrib < 1e-9


@pytest.mark.parametrize(
    ("old", "new"), [("Taxi-v3", "Taxi-v4"), ("CliffWalking-v0", "CliffWalking-v1")]
)
def test_older_ids_of_a_task_share_its_tuned_settings(old, new):
    env = gym.make(new).unwrapped
    env.spec = SimpleNamespace(id=old, kwargs={}, namespace=None)
    assert recipe_for(env).agent_settings == recipe_for(new).agent_settings


@pytest.mark.parametrize("env_id", ["Pond-v0", "MountainCar-v0", "Pendulum-v1"])
def test_a_given_rate_is_constant_unless_a_decay_is_given_too(env_id):
    def schedule(**given):
        agent = recipe_for(env_id, "sarsa", steps=9, settings=given).make_agent(0)
        return agent.learning_rate, agent.final_learning_rate, agent.learning_rate_steps

    assert schedule(learning_rate=1e-4) == (1e-4, None, None)
    assert schedule(learning_rate=0.5, final_learning_rate=0.25) == (0.5, 0.25, 9)
    assert schedule(final_learning_rate=0.05)[1:] == (0.05, 9)


def test_a_recipe_knows_where_each_setting_came_from():
    groups = sarsa_recipe("MountainCar-v0", trace_decay=0.5, epsilon=0.2).settings_by_origin()
    assert groups["given"] == {"trace_decay": 0.5, "exploration": {"epsilon": 0.2}}
    assert (groups["tuned"]["tilings"], groups["tuned"]["gamma"]) == (24, 0.98)
    assert groups["default"]["trace_tolerance"] == 1e-3  # the tuned one went with its lambda


def test_without_tuned_settings_the_constructors_decide():
    recipe = recipe_for("MountainCar-v0", "sarsa", settings={"tilings": 3}, tuned=False)
    assert (recipe.coder_settings, recipe.agent_settings) == ({"tilings": 3}, {})


def test_a_subclass_learns_as_its_base_does():
    class Same(Sarsa):
        pass

    ours, theirs = (gf.train("MountainCar-v0", agent, steps=2000) for agent in ("sarsa", Same))
    assert type(theirs) is Same
    np.testing.assert_array_equal(theirs.weights, ours.weights)


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "MountainCar-v0", "Pendulum-v1"])
def test_every_agent_can_be_made_by_its_name(env_id):
    for name in set(agent_names()) - {"dqn", "bc", "dagger", "replay-q"}:  # which are slow to make
        if agent_class(name).__module__.startswith("gym_features."):
            assert recipe_for(env_id, name, steps=500).make_agent(0).agent_name == name


@pytest.mark.parametrize("word", ["no", "OFF", "false", " False "])
def test_text_for_a_flag_is_read_as_one(word):
    arguments = {"is_slippery": word, "map_name": "8x8"}
    read = recipe_for("FrozenLake-v1", env_arguments=arguments).env_arguments
    assert read == {"is_slippery": False, "map_name": "8x8"}
    with pytest.raises(ValueError, match="is_slippery is a flag"):
        recipe_for("FrozenLake-v1", env_arguments={"is_slippery": "nope"})


def test_the_seed_covers_global_generators_and_leaves_them_as_they_were():
    def draw():
        return random.random(), np.random.rand()  # noqa: NPY002

    compiled_draw = numba.njit(draw)

    def draws(seed):
        drawn = []
        env = Walk(at_step=lambda _: drawn.append((draw(), compiled_draw())))
        gf.train(env, "sarsa", steps=50, seed=seed)
        return drawn

    before = random.getstate()
    assert draws(0) == draws(0) != draws(1)
    assert random.getstate() == before


@pytest.mark.parametrize(
    ("env_id", "steps", "settings", "agent"),
    [
        ("MountainCar-v0", None, {}, "sarsa"),
        ("MountainCar-v0", 20_000, {}, "replay-q"),
        ("MountainCar-v0", 20_000, {"learning_rate": 0.3}, "sarsa"),
        ("Pendulum-v1", None, {}, "replay-q"),
        ("Pendulum-v1", 50, {"tilings": 4}, "sarsa"),
        ("FrozenLake-v1", 5000, {}, "certainty-equivalence"),
        ("Blackjack-v1", None, {}, "certainty-equivalence"),
        ("LaneKeeping-v0", 100, {}, "dagger"),
    ],
)
def test_the_agent_suits_the_task_the_budget_and_the_settings(env_id, steps, settings, agent):
    recipe = recipe_for(env_id, steps=steps, settings=settings)
    assert (recipe.agent, recipe.steps) == (agent, steps or recipe.steps)
    assert recipe.survey_steps == 0 or "tilings" in settings


@pytest.mark.parametrize("agent", [pytest.param(None, marks=pytest.mark.slow), "sarsa"])
def test_the_budget_counts_every_step(agent):
    env = Walk()
    gf.train(gym.wrappers.TimeLimit(env, 50), agent, steps=700)
    assert env.steps == 700


def test_a_budget_can_be_in_episodes():
    assert gf.train("MountainCar-v0", episodes=3).num_episodes == 3


def test_a_task_is_restarted_only_if_it_shows_no_end():
    endless = gf.train(Walk(), "sarsa", steps=4000, tuned=False)
    assert endless.episode_lengths.tolist() == [501] + [200] * 17

    class Ending(Walk):
        def step(self, action):
            return *super().step(action)[:3], self.steps % 450 == 0, {}

    assert set(gf.train(Ending(), "sarsa", steps=4000, tuned=False).episode_lengths) == {450}


def fail():
    raise RuntimeError("the simulator broke")


@pytest.mark.parametrize(
    ("mishap", "raised"),
    [
        (fail, RuntimeError),
        (lambda: signal.raise_signal(signal.SIGTERM), SystemExit),
        (lambda: signal.raise_signal(getattr(signal, "SIGHUP", signal.SIGTERM)), SystemExit),
    ],
)
def test_whatever_stops_the_learning_keeps_the_agent(tmp_path, mishap, raised, default_signals):
    env = Walk(at_step=lambda steps: steps == 90 and mishap())
    with pytest.raises(raised) as stop:
        gf.train(env, "sarsa", steps=100, tuned=False, out=tmp_path / "run")
    saved = gf.load(tmp_path / "run")
    assert saved.num_timesteps == 90
    np.testing.assert_array_equal(saved.weights, stop.value.agent.weights)
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


@pytest.fixture
def default_signals():
    """Under nohup, or in the background of a shell, some are ignored."""
    numbers = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
    before = [signal.signal(number, signal.SIG_DFL) for number in numbers]
    yield
    for number, handler in zip(numbers, before, strict=True):
        signal.signal(number, handler)


def test_a_signal_during_the_save_waits_for_it(tmp_path, default_signals):
    class Interrupted(Sarsa):
        def save(self, path):
            if self.num_timesteps:
                signal.raise_signal(signal.SIGTERM)
            super().save(path)

    with pytest.raises(SystemExit):
        gf.train(Walk(), Interrupted, steps=20, tuned=False, out=tmp_path)
    assert gf.load(tmp_path).num_timesteps == saved_recipe(tmp_path).steps == 20


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_folder_in_use_is_refused_or_passed_over(tmp_path, monkeypatch, overwrite):
    monkeypatch.chdir(tmp_path)
    recipe, env = recipe_for("FrozenLake-v1"), Walk()
    with new_folder(recipe, 0, overwrite) as first:
        with new_folder(recipe, 0, overwrite) as second:
            assert second.name == f"{first.name}-2"
        with pytest.raises(FileExistsError, match="Another run"):
            gf.train(env, "sarsa", out=first, overwrite=overwrite)
    assert env.steps == 0
    assert not list(tmp_path.glob("runs/*"))


def test_a_folder_that_cannot_be_written_to_fails_before_learning(tmp_path):
    (tmp_path / "file").touch()
    env = Walk()
    with pytest.raises(OSError, match="cannot be written to"):
        gf.train(env, "sarsa", out=tmp_path / "file" / "run")
    assert env.steps == 0


def test_unbounded_actions_need_bounds():
    env = Sampler(spaces.Discrete(2), spaces.Box(-np.inf, np.inf, (2,)))
    with pytest.raises(ValueError, match="--action-bounds"):
        gf.train(env, steps=10)
    recipe = recipe_for(env, "q-learning", steps=10, settings={"action_bounds": (-2, [2, 4])})
    assert recipe.adapted(env).actions.max(axis=0).tolist() == [2, 4]


def test_history_stacks_observations_and_a_controller_repeats_that():
    agent = gf.train(gym.wrappers.TimeLimit(Walk(), 20), "sarsa", steps=500, history=2)
    control, readings = gf.controller(agent), np.float32([[0.0], [0.1], [0.2], [0.1]])
    actions = [control(reading, episode_start=i == 0) for i, reading in enumerate(readings)]
    stacks = np.stack([readings[[0, 0, 1, 2]], readings], axis=1)
    assert actions == agent.predict(agent.coder.encode(stacks), deterministic=True)[0].tolist()


@pytest.mark.parametrize(
    ("walk", "limit", "best"),
    [(Walk(0, 1, 6, 0.5), 40, -33), (Walk(-100, 100, 30, 0.4), 200, -1110)],
    ids=["the declared range is too small", "random play meets little of the range"],
)
def test_a_chosen_coding_reaches_wherever_good_play_goes(walk, limit, best):
    env = gym.wrappers.TimeLimit(walk, limit)
    agent = gf.train(env, "sarsa", steps=40_000)
    assert gf.evaluate(agent, env, episodes=1).mean > 1.2 * best


def test_tuned_settings_are_dropped_when_a_wrapper_may_change_the_task():
    logged = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"))
    assert recipe_for(logged).agent_settings["initial_value"] == 100
    scaled = gym.wrappers.TransformReward(logged, lambda reward: reward / 50)
    assert sarsa_recipe(scaled).agent_settings["initial_value"] == 2


def test_optimism_is_a_possible_value_unless_idling_earns_the_best_reward():
    def start(env):
        return sarsa_recipe(env).agent_settings["initial_value"]

    assert start(gym.wrappers.TimeLimit(Walk(), 200)) == 0
    assert start("MountainCarContinuous-v0") > 0


def test_declared_bounds_are_kept_where_random_play_merely_stays_near_the_start():
    settings = sarsa_recipe("MountainCarContinuous-v0").coder_settings
    np.testing.assert_allclose(settings["high"], [0.6, 0.07], rtol=1e-6)


def test_a_coded_environment_is_not_coded_again():
    env = gf.TileCoding(gym.make("MountainCar-v0"), tilings=3)
    assert recipe_for(env).make_agent(0, env).coder is env.coder


@pytest.mark.parametrize(("shape", "agent"), [((2, 3), "certainty-equivalence"), ((7, 7), "sarsa")])
def test_text_in_a_dict_is_left_out_and_few_states_become_a_table(shape, agent):
    corner = np.eye(*shape, dtype=np.uint8)
    space = spaces.Dict(grid=spaces.Box(0 * corner, corner, dtype=np.uint8), mission=spaces.Text(9))
    made = recipe_for(Sampler(space)).make_agent(0, Sampler(space))
    assert (made.agent_name, list(made.coder.input_space)) == (agent, ["grid"])
    assert made.interface.is_table


@pytest.mark.parametrize("size", [5, 9, 40, 400])
def test_every_dimension_is_tiled_in_bounded_memory(size):
    env = Sampler(spaces.Box(-np.inf, np.inf, (size,)))
    settings = recipe_for(env, "sarsa", steps=2000).coder_settings
    assert set(np.ravel(settings["groups"])) == set(range(size))
    assert gf.coders.TileCoder(**settings).n_features <= 2**21


def test_a_picture_is_refused_before_any_rollout():
    with pytest.raises(ValueError, match="--agent dqn --coder none"):
        gf.train(Sampler(spaces.Box(0, 255, (96, 96, 3), np.uint8)), "sarsa")


def test_tuned_settings_are_dropped_when_an_option_changes_the_task():
    def agent(**arguments):
        return recipe_for("CartPole-v1", env_arguments=arguments).agent

    assert agent() == agent(render_mode="rgb_array") == "sarsa"
    assert agent(sutton_barto_reward=True) == "replay-q"


def test_a_large_menu_gets_fewer_features():
    env = Sampler(spaces.Box(-np.inf, np.inf, (8,)), spaces.MultiDiscrete([16] * 3))
    assert sarsa_recipe(env).coder_settings["hash_size"] * 16**3 <= 2**25


@pytest.mark.parametrize(
    ("task", "arguments"),
    [
        ("FrozenLake-v1", {"is_slippery": True, "desc": None, "reward_schedule": [1, 0, 0]}),
        ("MountainCar-v0", {"goal_velocity": 0, "render_mode": "rgb_array_list"}),
    ],
)
def test_spelling_out_a_default_keeps_the_tuned_settings(task, arguments):
    spelt, plain = recipe_for(task, env_arguments=arguments), recipe_for(task)
    assert vars(spelt) | {"env_arguments": {}} == vars(plain)


def test_a_short_survey_does_not_overrule_declared_bounds():
    settings = recipe_for("MountainCar-v0", "sarsa", "aggregation", 1000).coder_settings
    np.testing.assert_allclose([settings["low"], settings["high"]], [[-1.2, -0.07], [0.6, 0.07]])
