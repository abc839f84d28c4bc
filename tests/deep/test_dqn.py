import sys

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from deep.dqn_cases import WRAPPERS, Reusing, Scripted, car, set_table, weights
from gymnasium import spaces
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecCheckNan, VecNormalize

import gym_features as gf
from gym_features.agents import DQN, Boltzmann, EpsilonGreedy, RandomNoise, record_demonstrations
from gym_features.experiments.experts import load_expert

EXPLORATIONS = [None, EpsilonGreedy(0.5), Boltzmann(5.0), RandomNoise(3.0)]


class UsersBuffer(ReplayBuffer):
    pass


def table_model(env, values, target_values=None, **options):
    """A model whose values are a table, which plain gradient descent of step 1 trains."""
    layers = {"net_arch": [], "optimizer_class": torch.optim.SGD, "plain": True}
    defaults = {"learning_rate": 1.0, "n_steps": 1, "double": False, "gradient_steps": 0}
    options = defaults | {"train_freq": 1, "learning_starts": 0} | options
    model = DQN("CodedPolicy", env, policy_kwargs=layers, seed=0, **options)
    set_table(model.q_net, values)
    set_table(model.q_net_target, values if target_values is None else target_values)
    return model


def first_target(model):
    """The target of the first transition, read off the loss: it is target - 1/2 from value 0."""
    model.learn(1)
    model.train(1, batch_size=1)
    loss = model.logger.name_to_value["train/loss"]
    assert loss >= 0.5
    return loss + 0.5


@pytest.mark.parametrize(
    ("terminated", "truncated", "target"),
    [(False, False, 10), (False, True, 10), (True, False, 1), (True, True, 1)],
)
def test_only_termination_stops_bootstrapping(terminated, truncated, target):
    env = Scripted(reward=1.0, terminated=terminated, truncated=truncated)
    assert first_target(table_model(env, [[0, 0], [10, 3]], gamma=0.9)) == pytest.approx(target)


@pytest.mark.parametrize(
    ("double", "mask", "target"),
    [(False, [1, 1, 1], 9), (True, [1, 1, 1], 2), (False, [0, 1, 1], 4), (True, [1, 0, 1], 4)],
)
@pytest.mark.parametrize("truncated", [False, True])
def test_the_target_takes_the_best_legal_action(double, mask, target, truncated):
    env = Scripted(3, masks=[[1, 1, 1], mask], truncated=truncated)
    online, frozen = [[0, 0, 0], [1, 7, 5]], [[0, 0, 0], [9, 2, 4]]
    model = table_model(env, online, frozen, gamma=1.0, double=double)
    assert first_target(model) == pytest.approx(target)


def test_importance_weights_scale_the_step_and_errors_become_priorities():
    env = Scripted(1, reward=0.5, terminated=True)
    model = table_model(env, [[0], [0]], prioritized=True, priority_alpha=1).learn(2)
    model.replay_buffer.update_priorities([0, 1], [1.0, 3.0])
    model.train(1, batch_size=4)
    # Slots 0, 1, 1, 1 with weights 1, 1/3, 1/3, 1/3 move the weight and the bias by 1/4 each.
    assert model.q_values(0) == pytest.approx([0.5], abs=1e-5)
    assert model.replay_buffer.priorities.masses[:2] == pytest.approx([0.5, 0.5], abs=1e-5)


def test_beta_rises_to_one():
    betas = []

    def note(scope, _):
        betas.append(scope["self"].replay_buffer.beta)
        return True

    model = DQN("CodedPolicy", car(), prioritized=True, learning_starts=0, train_freq=16)
    model.learn(160, callback=note)
    assert betas[80] == pytest.approx(0.7)
    assert model.replay_buffer.beta == 1


@pytest.mark.parametrize(
    ("n_envs", "extra"),
    [
        (1, {}),
        (3, {"n_steps": 3, "tau": 0.5, "max_grad_norm": 0.1}),
        (2, {"replay_buffer_class": UsersBuffer}),
        (1, {"replay_buffer_class": NStepReplayBuffer, "replay_buffer_kwargs": {"n_steps": 3}}),
        (2, {"n_steps": 2, "normalize": True}),
    ],
)
def test_with_nothing_added_the_run_is_sb3s(n_envs, extra):
    settings = {
        "learning_rate": 1e-3,
        "buffer_size": 150,
        "learning_starts": 30,
        "batch_size": 16,
        "train_freq": 4,
        "gradient_steps": 1,
        "n_steps": 1,
        "target_update_interval": 24,
        "exploration_fraction": 0.5,
        "exploration_final_eps": 0.1,
    } | extra
    normalize = settings.pop("normalize", False)
    if "replay_buffer_kwargs" in extra:
        del settings["n_steps"]
    models = []
    for model_class, own in ((sb3.DQN, {}), (DQN, {"double": False})):
        env = make_vec_env(lambda: gym.make("CartPole-v1", max_episode_steps=15), n_envs)
        env = VecNormalize(env) if normalize else env
        models.append(model_class("MlpPolicy", env, seed=3, **settings, **own).learn(240))
    theirs, ours = models
    assert (ours.replay_buffer.actions == theirs.replay_buffer.actions).all()
    assert weights(ours) == pytest.approx(weights(theirs), abs=1e-5)
    assert ours.logger.name_to_value == pytest.approx(theirs.logger.name_to_value, rel=1e-4)


@pytest.mark.parametrize(
    ("values", "exploration", "share"),
    [
        ([5.05, 4.95], Boltzmann(1.0), 0.525),
        ([1000, 1001], Boltzmann(1.0), 0.269),
        ([1000, 1001], Boltzmann(1e-8), 0),
        ([1, 1], EpsilonGreedy(0.0), 0.5),
        ([1, 0], EpsilonGreedy(0.2), 0.9),
    ],
)
def test_actions_have_the_explorations_frequencies(values, exploration, share):
    model = table_model(Scripted(), [values, values], exploration=exploration)
    actions, _ = model.predict(np.zeros(20_000, int))
    assert (actions == 0).mean() == pytest.approx(share, abs=0.01)
    assert model.predict(0, deterministic=True)[0] == np.argmax(values)


def test_the_temperature_decays_while_learning():
    env = Scripted()
    model = table_model(env, [[0, 1], [0, 1]], exploration=Boltzmann(100, end=0.01, steps=400))
    model.learn(200)
    assert model.exploration_rate == pytest.approx(50, abs=0.01)
    model.learn(400, reset_num_timesteps=False)
    actions = np.array(env.taken)[:, 1]
    assert actions[:200].mean() == pytest.approx(0.5, abs=0.1)
    assert actions[400:].all()


def test_sb3s_epsilon_schedule_holds_beside_the_additions():
    env = Scripted()
    options = {"exploration_fraction": 0.01, "exploration_final_eps": 0.4, "double": True}
    table_model(env, [[0, 1], [0, 1]], **options).learn(1500)
    assert np.array(env.taken)[:, 1].mean() == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("exploration", EXPLORATIONS)
def test_a_masked_action_is_never_taken(exploration):
    masks = [[0, 1, 1], [1, 1, 0]]
    envs = make_vec_env(lambda: gym.wrappers.TimeLimit(Scripted(3, masks=masks), 3), 2)
    options = {"exploration": exploration, "learning_starts": 60, "exploration_fraction": 1}
    model = table_model(VecCheckNan(envs), [[2, 1, 1], [1, 1, 2]], **options)
    model.learn(240)
    for taken in envs.get_attr("taken"):
        assert set(taken) == {(0, 1), (0, 2), (1, 0), (1, 1)}
    for deterministic in (False, True):
        states = np.zeros(50, int)
        assert 0 not in model.predict(states, deterministic=deterministic)[0]
        assert (model.predict(states, None, None, deterministic, [0, 0, 1])[0] == 2).all()


def test_masks_can_be_ignored_but_not_lost():
    env = Scripted(masks=[[0, 1], [0, 1]])
    table_model(env, [[1, 0], [1, 0]], use_masks=False).learn(20)
    assert (1, 0) in env.taken
    with pytest.raises(ValueError, match="use_masks=False"):
        table_model(env, [[1, 0], [1, 0]], replay_buffer_class=UsersBuffer).learn(20)


def test_an_empty_mask_is_fine_only_at_the_end():
    masks = [[1, 1], [0, 0]]
    env = Scripted(reward=2.0, terminated=True, masks=masks)
    assert first_target(table_model(env, [[0, 0], [5, 5]])) == 2
    with pytest.raises(ValueError, match="allows no action"):
        table_model(Scripted(masks=masks), [[0, 0], [5, 5]]).learn(5)


@pytest.mark.parametrize("stop", [False, True])
def test_no_return_reaches_across_calls_of_learn(stop):
    model = table_model(Scripted(reward=1.0), [[0, 0], [0, 0]], n_steps=9, gamma=1.0)
    if stop:
        model.learn(9, callback=lambda scope, _: scope["self"].num_timesteps <= 2)
    else:
        model.learn(2)
    model.learn(3, reset_num_timesteps=not stop)
    batch = model.replay_buffer.draw(200)
    assert dict(zip(batch.slots, batch.returns, strict=True)) == {0: 2, 1: 1, 2: 3, 3: 2, 4: 1}
    assert not batch.terminated.any()


def test_a_cut_episode_leaves_no_mark_on_the_step_that_overwrites_it():
    env, keywords = Scripted(), {"handle_timeout_termination": False}
    model = table_model(env, [[0, 0], [0, 0]], buffer_size=2, replay_buffer_kwargs=keywords).learn(
        1
    )
    env.outcome = 0.0, True, False
    assert model.learn(2).replay_buffer.draw(50).terminated.all()


@pytest.mark.parametrize("options", [{}, {"prioritized": True, "exploration": Boltzmann(0.1)}])
def test_a_seed_fixes_the_run_whatever_else_goes_on(options):
    class Meddler(BaseCallback):
        def _on_step(self):
            np.random.rand()  # noqa: NPY002
            self.model.predict(self.locals["new_obs"])
            return True

    first, second, other = (
        DQN("CodedPolicy", car(), learning_starts=50, seed=seed, **options) for seed in (0, 0, 1)
    )
    judge = EvalCallback(Monitor(car()), n_eval_episodes=1, eval_freq=150, verbose=0)
    assert (weights(first.learn(200)) == weights(second.learn(200, [Meddler(), judge]))).all()
    assert judge.last_mean_reward == -200
    assert (weights(first) != weights(other.learn(200))).any()


@pytest.mark.parametrize("name", WRAPPERS)
def test_it_trains_on_every_wrapper(name):
    env = WRAPPERS[name]()
    model = DQN("CodedPolicy", env, learning_starts=32, prioritized=True, seed=0)
    before = weights(model)
    assert (weights(model.learn(64)) != before).any()
    observation, _ = env.reset(seed=0)
    assert model.coder == env.coder
    assert model.predict(observation)[0].shape == ()
    assert model.q_values([observation] * 5).shape == (5, env.action_space.n)


@pytest.mark.parametrize("policy", ["MultiInputPolicy", "CodedPolicy"])
def test_dict_observations_learn_their_values(policy):
    space = spaces.Dict(state=spaces.Discrete(2), flag=spaces.MultiBinary(2))
    env = gym.wrappers.TransformObservation(
        Scripted(reward=2.0, terminated=True),
        lambda state: {"state": state, "flag": np.int8([0, 1])},
        space,
    )
    env = gf.OneHot(env) if policy == "CodedPolicy" else env
    options = {"learning_starts": 32, "batch_size": 16, "train_freq": 8, "learning_rate": 0.01}
    model = DQN(policy, env, prioritized=True, action_gap=0, seed=0, **options).learn(250)
    assert model.q_values(env.reset()[0]) == pytest.approx([2, 2], abs=0.1)


@pytest.mark.parametrize(
    "layers", [{"net_arch": []}, {"net_arch": [7, 5]}, {"activation_fn": torch.nn.Tanh}]
)
def test_an_mlp_policy_predicts_what_torch_computes(layers):
    model = DQN("MlpPolicy", gym.make("CartPole-v1"), policy_kwargs=layers, learning_starts=0)
    batch = np.random.default_rng(0).normal(size=(9, 4))
    for _ in range(2):
        expected = model.q_net(torch.tensor(batch)).detach().numpy()
        assert model.q_values(batch) == pytest.approx(expected, abs=1e-6)
        assert model.q_values(batch[0].tolist()) == pytest.approx(expected[0], abs=1e-6)
        model.learn(16)
    with pytest.raises(ValueError, match="Unexpected observation shape"):
        model.predict(batch[:, :3])


def test_a_nan_reward_is_named():
    with pytest.raises(ValueError, match="reward must be one finite number, not nan"):
        DQN("CodedPolicy", Scripted(reward=np.nan)).learn(10)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_divergence_stops_the_run_and_is_not_saved(tmp_path):
    model = DQN("CodedPolicy", car(), learning_rate=1e30, learning_starts=16, seed=0)
    with pytest.raises(FloatingPointError, match="Lower learning_rate"):
        model.learn(500)
    with pytest.raises(ValueError, match="no longer finite"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_steps": 0}, "n_steps"),
        ({"gamma": 1.5}, "gamma"),
        ({"n_steps": 2, "replay_buffer_kwargs": {"n_steps": 3}}, "Give it once"),
        ({"alpha": 0.1}, "learning_rate"),
        ({"epsilon": 0.1}, "exploration"),
        ({"double": "no"}, "double"),
        ({"priority_beta": 2}, "priority_beta"),
        ({"exploration": 0.1}, "EpsilonGreedy"),
        ({"prioritized": True, "replay_buffer_class": UsersBuffer}, "its own replay buffer"),
        ({"policy_kwargs": {"net_arch": [0]}}, "net_arch"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        DQN("CodedPolicy", car(), **options)


@pytest.mark.parametrize("observation", [np.float32([-0.5, 0.01]), [0.5] * 8])
def test_a_raw_observation_is_pointed_to_the_coder(observation):
    with pytest.raises(ValueError, match=r"coder\.encode"):
        DQN("CodedPolicy", car()).predict(observation)


@pytest.mark.slow
def test_the_defaults_solve_mountain_car():
    model = DQN("CodedPolicy", car(), seed=0).learn(20_000)
    assert evaluate_policy(model, make_vec_env(car, 10, seed=1), 20)[0] > -130


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["CodedPolicy", "MlpPolicy"])
def test_each_kind_of_network_has_defaults_that_balance_the_pole(policy):
    model = DQN(policy, gym.make("CartPole-v1"), seed=0).learn(20_000)
    assert gf.evaluate(model, episodes=10, seed=1).mean > 200


@pytest.mark.slow
def test_the_defaults_find_the_path_along_the_cliff():
    model = DQN(env=gym.make("CliffWalking-v1"), seed=0).learn(30_000)
    assert gf.evaluate(model, episodes=1, max_steps=50).mean == -13


@pytest.mark.parametrize(("masks", "target"), [(None, 4), ([[1, 1], [1, 0]], 7)])
def test_an_action_gap_takes_a_share_of_the_shortfall_from_the_best_legal_action(masks, target):
    model = table_model(
        Scripted(reward=7.0, masks=masks), [[0, 0], [0, 6]], gamma=0, action_gap=0.5
    )
    model.exploration = EpsilonGreedy(1.0)
    buffer = model.learn(20).replay_buffer
    (slot, *_), _ = np.nonzero((buffer.observations[:20, 0] == 1) & (buffer.actions[:20, 0] == 0))
    buffer._choose_slots = lambda _: (np.array([slot]), np.ones(1, np.float32))
    model.train(1, batch_size=1)
    assert model.logger.name_to_value["train/loss"] == target - 0.5


@pytest.mark.parametrize("cuts", [False, True])
def test_a_return_stops_before_an_action_that_is_found_poor(cuts):
    values = [[0, -50], [0, -50]]
    options = {"n_steps": 3, "gamma": 1.0, "learning_rate": 0, "exploration": EpsilonGreedy(1.0)}
    model = table_model(Scripted(reward=1.0), values, cut_returns=cuts, **options).learn(30)
    model.train(1, batch_size=999)
    batch, taken = model.replay_buffer.draw(999), model.replay_buffer.actions[:30].ravel().tolist()
    for slot, total in zip(batch.slots, batch.returns, strict=True):
        later = taken[slot + 1 : slot + 3]
        assert total == 1 + (later.index(1) if cuts and 1 in later else len(later))


def test_the_scale_of_rewards_and_readings_changes_nothing():
    def values(pay, stretch):
        env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: pay * reward)
        space = spaces.Box(-np.inf, np.inf, (4,))
        env = gym.wrappers.TransformObservation(env, lambda seen: stretch * seen, space)
        model = DQN(env=env, learning_starts=200, seed=0).learn(400)
        return model.q_values(stretch * np.eye(4, dtype=np.float32) / 20) / pay

    usual = values(1, 1)
    assert np.ptp(usual) > 0.1
    assert values(2.0**-20, np.float32([2**12, 1, 2**-12, 4])) == pytest.approx(usual, rel=1e-3)


@pytest.mark.parametrize(
    "make", [car, lambda: gym.make("Taxi-v4"), lambda: gym.make("CartPole-v1")]
)
def test_one_environment_is_stepped_as_sb3_steps_a_vector(make):
    def run(wrap, listens):
        heard = []

        def listen(scope, _):
            names = "new_obs", "actions", "rewards", "dones"
            heard.append([(scope[name].tolist(), scope[name].dtype) for name in names])
            heard.append([sorted(info) for info in scope["infos"]])
            return True

        options = {"learning_starts": 50, "buffer_size": 150, "seed": 0}
        model = DQN(env=wrap(make_vec_env(make)), **options).learn(260, listen if listens else None)
        return weights(model).tolist(), model.episode_returns, heard

    usual = run(VecCheckNan, True)
    assert run(lambda envs: envs, True) == usual
    assert run(lambda envs: envs, False)[:2] == usual[:2]


class Lock(gym.Env):
    """Pays 1 for ten right actions in a row, which chance finds once in 59,049 tries, and a last
    action adds its own number."""

    observation_space, action_space = spaces.Discrete(12), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        is_last, is_right = self.state == 10, action == self.state % 3
        self.state += 1
        return self.state, is_last * (1.0 + action), bool(is_last or not is_right), False, {}


@pytest.mark.parametrize("n_envs", [1, 3])
def test_demonstrations_start_it_off_and_it_passes_the_expert(n_envs):
    shown = record_demonstrations(Lock(), lambda state: state % 3 * (state < 10), episodes=2)
    options = {"exploration_final_eps": 0.1, "seed": 0}
    model = DQN(env=make_vec_env(Lock, n_envs), **options).fit(shown)
    assert gf.evaluate(model, Lock(), episodes=1).mean == 1
    assert gf.evaluate(model.learn(3000 * n_envs + 3000), Lock(), episodes=1).mean == 3


@pytest.mark.slow
def test_it_matches_a_middling_driver_and_then_does_better():
    def pump(seen):
        return 2 if seen[1] > 0 else 0

    expert = gf.evaluate(pump, "MountainCar-v0", episodes=20, seed=1).mean
    model = DQN(env=car(), seed=0).fit(record_demonstrations(car(), pump, episodes=5, seed=0))
    assert gf.evaluate(model, episodes=20, seed=1).mean > expert - 10
    assert gf.evaluate(model.learn(20_000), episodes=20, seed=1).mean > expert + 5


def test_a_log_is_stored_whole_or_not_at_all():
    model = DQN(env=Lock(), buffer_size=4, batch_size=4096)
    steps = [0, 1, 5], [0, 1, 2], [1, 2, 4], [1, 2, 6], [False, False, True]
    for bad, message in (
        (([0, 1, 12], *steps[1:]), "outside"),
        ([2 * s for s in steps], "buffer_size"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(*bad)
    assert model.replay_buffer.size() == 0
    model.gamma, model.cut_returns = 1.0, False
    batch = model.fit(*steps).replay_buffer.draw(99)
    found = set(zip(batch.slots, batch.returns, batch.terminated, strict=True))
    assert found == {(0, 3, 0), (1, 2, 0), (2, 4, 1)}
    assert sorted(model.visits.points.ravel()) == [0, 1, 5]


@pytest.mark.parametrize("n_envs", [1, 2])
@pytest.mark.parametrize("coding", [None, gf.TileCoding])
def test_it_notes_the_raw_readings_that_it_acted_on(coding, n_envs):
    def make():
        return coding(Reusing()) if coding else Reusing()

    model = DQN(env=make_vec_env(make, n_envs)).learn(12)
    assert sorted(model.visits.points.ravel()) == [0, 1, 2]


@pytest.mark.parametrize(
    "bad",
    [
        {"tau": 2},
        {"device": "gpu"},
        {"policy_kwargs": 3},
        {"replay_buffer_kwargs": 3},
        {"train_freq": 0},
        {"train_freq": (0, "episode")},
        {"max_grad_norm": "abc"},
        {"exploration_initial_eps": 5},
    ],
)
def test_a_bad_setting_of_sb3s_is_named_before_learning(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        DQN(env=car(), **bad)


def test_a_folder_as_logger_asks_for_tensorboard(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(ImportError, match="pip install tensorboard"):
        DQN(env=car()).learn(32, logger=tmp_path)


def test_an_experts_file_keeps_its_coding_under_a_policy_of_sb3s(tmp_path):
    DQN("MlpPolicy", env := car()).save(tmp_path / "expert.zip")
    assert load_expert(str(tmp_path / "expert.zip")).coder.n_features == env.coder.n_features


def test_progress_goes_to_a_given_logger(tmp_path):
    DQN(env=car()).learn(32, logger=configure(str(tmp_path), ["csv"]))
    assert "time/total_timesteps" in (tmp_path / "progress.csv").read_text()


@pytest.mark.parametrize("as_dict", [False, True])
@pytest.mark.parametrize("by_method", [False, True])
def test_a_time_out_keeps_its_own_observation_and_mask(as_dict, by_method):
    envs = make_vec_env(lambda: Reusing(as_dict, by_method), 2)
    members = list(envs.envs)
    for env in (Reusing(as_dict, by_method), envs):
        buffer = DQN(env=env, train_freq=1).learn(12).replay_buffer
        reached = buffer.next_observations["count"] if as_dict else buffer.next_observations
        assert reached[:6, -1, 0].tolist() == [1, 2, 3] * 2
        assert buffer.next_masks[:6, -1, 0].tolist() == [1, 0, 1] * 2
    assert envs.envs == members


def test_a_model_that_learnt_with_changing_masks_asks_for_them(tmp_path):
    DQN(env=Reusing()).learn(3).save(tmp_path / "model")
    model = DQN.load(tmp_path / "model")
    with pytest.raises(ValueError, match="learnt with action masks"):
        evaluate_policy(model, Monitor(Reusing()), 1)
    assert gf.evaluate(model, Reusing(by_method=True), episodes=1).lengths == [3]


def test_a_toy_text_task_takes_the_predicted_action():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    model = table_model(env, [[0, 1, 0, 0]] * 16)
    assert env.step(model.predict(env.reset()[0], deterministic=True)[0])[0] == 4


def test_returns_can_be_set_as_for_sb3s_buffer():
    options = {"n_steps": 3, "gamma": 0.5}
    model = DQN(env=Scripted(1, reward=1.0), replay_buffer_kwargs=options).learn(16)
    assert model.replay_buffer.draw(99).returns.max() == 1.75
    assert (model.n_steps, model.gamma, options) == (3, 0.5, {"n_steps": 3, "gamma": 0.5})


def test_a_rate_and_its_decay_are_one_setting():
    def last_rate():
        return model.learn(1).policy.optimizer.param_groups[0]["lr"]

    model = table_model(Scripted(), [[0, 0]] * 2, final_learning_rate=0, gradient_steps=1)
    assert last_rate() == 0
    model.learning_rate = 0.9
    assert (last_rate(), model.final_learning_rate) == (0.9, None)
    model.final_learning_rate = 0.5
    assert (last_rate(), model.lr_schedule(1)) == (0.5, 0.9)


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_a_run_that_is_cut_short_can_be_saved_and_carried_on(error, tmp_path):
    class Failing(Scripted):
        def step(self, action):
            if len(self.taken) == 40:
                raise error
            return super().step(action)

    model = DQN(env=Failing(reward=1.0), learning_starts=0)
    with pytest.raises(error):
        model.learn(99)
    model.save(tmp_path / "model")
    loaded = DQN.load(tmp_path / "model", Scripted())
    assert (weights(loaded) == weights(model)).all()
    assert loaded.learn(32, reset_num_timesteps=False).num_timesteps == 72
