import copy
import io
import subprocess
import sys
import warnings
from contextlib import ExitStack, closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from deep.dqn_cases import Reusing, Scripted, car, weights
from imitation_cases import Counter
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv
from toys import Sampler

import gym_features as gf
from gym_features.agents import DQN, Boltzmann, record_demonstrations
from gym_features.agents.deep.dqn import archive

FIXTURES = Path(__file__).parents[1] / "fixtures"
CODING = {"tilings": 4, "tiles": 5}
RAW = np.float32([[-0.5, 0.0], [0.2, 0.03]])


@pytest.fixture(scope="module")
def model():
    options = {"prioritized": True, "exploration": Boltzmann(1, end=0.1, steps=1000), "n_steps": 3}
    return DQN("CodedPolicy", car(**CODING), learning_starts=32, seed=0, **options).learn(160)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "car")
    return tmp_path / "car.zip"


def test_a_new_process_gets_the_same_values_from_raw_observations(model, path):
    script = (
        "import sys; from gym_features.agents import DQN; model = DQN.load(sys.argv[1]);"
        f"print(model.q_values(model.coder.encode({RAW.tolist()})).tolist())"
    )
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert result.stdout.strip() == str(model.q_values(model.coder.encode(RAW)).tolist())


def test_settings_and_optimizer_come_back_and_learning_carries_on(model, path):
    raw = gym.make("MountainCar-v0")
    loaded = DQN.load(path.with_suffix(""), DQN.load(path).wrap(raw))
    assert (loaded.exploration, loaded.replay_buffer.n_steps) == (model.exploration, 3)
    assert loaded.replay_buffer.alpha == 0.6
    table, saved_table = (each.q_net.q_net[0].weight for each in (loaded, model))
    state = loaded.policy.optimizer.state[table]
    assert state["exp_avg"].equal(model.policy.optimizer.state[saved_table]["exp_avg"])
    loaded.learn(32, reset_num_timesteps=False)
    assert state["step"] == model.policy.optimizer.state[saved_table]["step"] + 3
    assert (weights(loaded) != weights(model)).any()


def test_the_replay_buffer_is_saved_with_its_priorities(model, path, tmp_path):
    model.save_replay_buffer(tmp_path / "buffer")
    assert (
        tmp_path / "buffer.pkl"
    ).stat().st_size < 1.1 * model.replay_buffer.priorities._sums.nbytes
    loaded = DQN.load(path, car(**CODING))
    loaded.load_replay_buffer(tmp_path / "buffer")
    assert loaded.replay_buffer.priorities.total == model.replay_buffer.priorities.total
    assert loaded.learn(32, reset_num_timesteps=False).replay_buffer.size() == 192
    uniform = DQN.load(path, prioritized=False)
    uniform.load_replay_buffer(tmp_path / "buffer")
    assert (uniform.replay_buffer.priorities, uniform.replay_buffer.size()) == (None, 160)


LEAN = {
    "optimize_memory_usage": True,
    "replay_buffer_kwargs": {"handle_timeout_termination": False},
}


@pytest.mark.parametrize(
    ("kind", "options"),
    [(DQN, {"n_steps": 1}), (sb3.DQN, {}), (sb3.DQN, {"n_steps": 2}), (sb3.DQN, LEAN)],
)
@pytest.mark.parametrize("prioritized", [False, True])
def test_a_loaded_buffer_gives_the_models_own_returns(kind, options, prioritized, tmp_path):
    env = Counter(99)
    saver = kind("MlpPolicy", env, buffer_size=6, train_freq=1, **options).learn(8)
    saver.save_replay_buffer(tmp_path / "buffer")
    model = DQN(env=env, gamma=0.5, n_steps=4, prioritized=prioritized)
    model.load_replay_buffer(tmp_path / "buffer")
    batch = model.replay_buffer.draw(200)
    steps = batch.observations[:, 1].astype(int)
    assert set(steps) == set(range(3 if options is LEAN else 2, 8))
    assert batch.next_observations[:, 1].tolist() == np.minimum(steps + 4, 8).tolist()
    returns = [sum(r / 2**k for k, r in enumerate(env.taken[step : step + 4])) for step in steps]
    assert batch.returns.tolist() == returns


def test_no_return_reaches_across_a_stock_models_calls_of_learn():
    stock = sb3.DQN("MlpPolicy", Counter(99), buffer_size=9, train_freq=1).learn(2).learn(3)
    model = DQN(env=Counter(99), train_freq=1)
    model.replay_buffer = stock.replay_buffer
    batch = model.learn(1).replay_buffer.draw(200)
    reached = dict(zip(batch.slots, batch.next_observations[:, 1], strict=True))
    assert reached == {0: 2, 1: 2, 2: 3, 3: 3, 4: 3, 5: 1}


@pytest.mark.parametrize(
    "make",
    [
        lambda: car(**CODING, low=[-1.0, -0.05]),  # the very same observation space
        lambda: car(tilings=8),
        lambda: gym.make("MountainCar-v0"),
        lambda: make_vec_env(lambda: car(**CODING, high=[0.5, 0.05]), 2),
    ],
)
def test_another_coding_is_refused(model, path, make):
    with pytest.raises(ValueError, match="coded differently"):
        DQN.load(path, make())
    with pytest.raises(ValueError, match="coded differently"):
        model.set_env(make())


@pytest.fixture
def in_workers():
    if sys.platform != "linux":
        pytest.skip("forks, to save importing torch again")
    with ExitStack() as cleanup, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        yield lambda make: cleanup.enter_context(closing(SubprocVecEnv([make] * 2, "fork")))


@pytest.mark.parametrize("as_dict", [False, True])
@pytest.mark.parametrize(("copies", "reached"), [(False, [1, 2, 2]), (True, [1, 2, 3])])
def test_no_step_is_stored_as_leading_to_a_workers_reset(as_dict, copies, reached, in_workers):
    def make():
        env = Reusing(as_dict)
        return gym.wrappers.TransformObservation(env, copy.deepcopy, None) if copies else env

    buffer = DQN(env=in_workers(make), train_freq=1, seed=0).learn(12).replay_buffer
    batch = buffer.draw(99)
    stored, drawn = buffer.next_observations, batch.next_observations
    stored, drawn = (stored["count"], drawn["count"]) if as_dict else (stored, drawn)
    assert stored[:6, :, 0].T.tolist() == [reached * 2] * 2
    assert set(drawn.ravel()) == {reached[-1]}
    assert not batch.terminated.any()


def test_the_coder_is_found_in_worker_processes(model, path, in_workers):
    envs = in_workers(lambda: car(**CODING))
    assert DQN("CodedPolicy", envs).coder == model.coder
    assert DQN.load(path, envs).learn(64).replay_buffer.size() == 32


@pytest.mark.filterwarnings("error")
def test_wrappers_around_and_within_worker_processes_are_known(in_workers):
    class Halved(gym.ObservationWrapper):
        def observation(self, observation):
            return observation / 2

        def reset(self, **arguments):
            self.board = "|x o|"
            return super().reset(**arguments)

        def __str__(self):
            return f"<Halved{self.board}>"  # which fails before a reset

    def pendulum(wrap=lambda env: env):
        return gf.DiscreteActions(wrap(gym.make("Pendulum-v1")), 5)

    with pytest.raises(ValueError, match="under Halved, which this environment lacks"):
        gf.evaluate(DQN("MlpPolicy", in_workers(lambda: pendulum(Halved))).learn(8), "Pendulum-v1")
    model = DQN("MlpPolicy", in_workers(pendulum)).learn(8)
    assert gf.controller(model)([1, 0, 0]).item() in (-2, -1, 0, 1, 2)


def test_statistics_are_kept_from_worker_processes(in_workers):
    envs = in_workers(lambda: gym.wrappers.NormalizeObservation(gym.make("MountainCar-v0")))
    kept = DQN("MlpPolicy", envs).learn(8).wrap(gym.make("MountainCar-v0")).obs_rms
    assert kept.mean.tolist() == envs.get_attr("obs_rms")[0].mean.tolist()


def test_sb3_and_we_open_each_others_files(model, path):
    codes = model.coder.encode(RAW)
    stock = sb3.DQN.load(path, car(**CODING))
    assert (stock.predict(codes, deterministic=True)[0] == model.q_values(codes).argmax(1)).all()
    stock, file = sb3.DQN("MlpPolicy", car(**CODING), n_steps=2, buffer_size=100), io.BytesIO()
    stock.save(file)
    loaded = DQN.load(file, car(**CODING))
    assert (weights(loaded) == weights(stock)).all()
    assert (weights(loaded.learn(120)) != weights(stock)).any()


def test_a_file_of_the_first_format_still_opens_and_learns():
    path = FIXTURES / "dqn-1.zip"
    model = DQN.load(path, car(tilings=2, tiles=2))
    expected = np.loadtxt(path.with_suffix(".txt"))
    assert model.q_values(model.coder.encode(RAW)) == pytest.approx(expected, abs=1e-6)
    assert model.exploration == Boltzmann(0.5)
    assert model.learn(32, reset_num_timesteps=False).num_timesteps == 96


def test_a_model_that_is_saved_midway_learns_as_one_that_is_not(tmp_path):
    def save(scope, _):
        if scope["self"].num_timesteps % 50 == 0:
            scope["self"].save(tmp_path / "model")
            scope["self"].save_replay_buffer(tmp_path / "buffer")
        return True

    plain, saved = (
        DQN(env=car(), learning_starts=0, seed=0).learn(160, each) for each in (None, save)
    )
    assert (weights(plain) == weights(saved)).all()
    assert len(DQN.load(tmp_path / "model").visits.points) > 5


def test_remembered_masks_are_saved(tmp_path):
    DQN("CodedPolicy", Scripted(3, masks=[[0, 0, 1], [1, 0, 0]])).learn(16).save(tmp_path / "m.zip")
    assert DQN.load(tmp_path / "m.zip").predict([0, 1], deterministic=True)[0].tolist() == [2, 0]


def test_a_menu_of_actions_is_saved_and_put_on_raw_environments(tmp_path):
    raw = gym.make("Pendulum-v1")
    DQN("CodedPolicy", gf.TileCoding(gf.DiscreteActions(raw, levels=5))).save(tmp_path / "m.zip")
    loaded = DQN.load(tmp_path / "m.zip")
    shown = record_demonstrations(raw, loaded, steps=20, seed=0)
    chosen, _ = loaded.predict(loaded.coder.encode(shown.observations), deterministic=True)
    assert shown.actions.ravel().tolist() == (chosen - 2).tolist()
    played = gf.evaluate(loaded, raw, episodes=1, seed=0, max_steps=20)
    assert played.mean == pytest.approx(shown.rewards.sum())


@pytest.mark.parametrize("make", [lambda env: DQN("CodedPolicy", env), gf.agents.BehaviorCloning])
def test_normalizing_statistics_are_saved_and_put_on_raw_environments(make, tmp_path):
    normalized = gym.wrappers.NormalizeObservation(gym.make("MountainCar-v0"))
    agent = make(normalized)
    for seed in range(5):
        normalized.reset(seed=seed)
    agent.save(tmp_path / "agent.zip")
    normalized.update_running_mean = False
    restored = gf.load(tmp_path / "agent.zip").wrap(gym.make("MountainCar-v0"))
    assert restored.reset(seed=9)[0].tolist() == normalized.reset(seed=9)[0].tolist()
    with pytest.raises(ValueError, match="needs one such wrapper"):
        gf.load(tmp_path / "agent.zip", gym.make("MountainCar-v0"))


def test_another_menu_of_actions_is_refused():
    def menu(levels):
        return gf.DiscreteActions(gym.make("Pendulum-v1"), levels)

    with pytest.raises(ValueError, match=r"acts in Discrete\(3\)"):
        gf.evaluate(DQN("CodedPolicy", menu(3)), menu(5))


def test_train_gives_dqn_actions_that_count_from_zero():
    env = Sampler(gym.spaces.Discrete(4), gym.spaces.Discrete(3, start=-1))
    model = gf.train(env, "dqn", steps=20)
    assert gf.controller(model)(0) == model.predict(0, deterministic=True)[0] - 1
    assert len(gf.evaluate(model, env, episodes=2).returns) == 2


def test_cloning_leaves_text_out(tmp_path):
    env = Sampler(gym.spaces.Dict(side=gym.spaces.Discrete(3), mission=gym.spaces.Text(9)))
    gf.train(env, "bc", steps=300, expert=lambda seen: seen["side"]).save(tmp_path / "agent")
    control = gf.controller(gf.load(tmp_path / "agent", env))
    assert [control({"side": side, "mission": "go"}) for side in range(3)] == [0, 1, 2]


def test_a_folder_of_the_same_name_does_not_hide_the_file(model, path):
    path.with_suffix("").mkdir()
    assert (weights(DQN.load(path.with_suffix(""))) == weights(model)).all()


def test_another_algorithms_file_is_named(tmp_path):
    sb3.A2C("MlpPolicy", gym.make("CartPole-v1")).save(tmp_path / "a2c.zip")
    with pytest.raises(ValueError, match="not a DQN"):
        gf.load(tmp_path / "a2c.zip")


def test_a_failed_save_keeps_the_old_file(path):
    before, loaded = path.read_bytes(), DQN.load(path)
    loaded.unsavable = (number for number in range(3))
    with pytest.raises(TypeError, match="pickle"):
        loaded.save(path)
    assert path.read_bytes() == before


def test_damaged_and_newer_files_are_explained(path, monkeypatch):
    loaded = DQN.load(path)
    with pytest.raises(ValueError, match="give `load` an env"):
        loaded.learn(10)
    with monkeypatch.context() as later:
        later.setattr(archive, "FORMAT_VERSION", 99)
        loaded.save(path)
    with pytest.raises(ValueError, match="Upgrade"):
        DQN.load(path)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(ValueError, match="damaged"):
        DQN.load(path)


def test_a_decay_can_be_given_at_load(tmp_path):
    DQN("CodedPolicy", car(), learning_rate=0.01, seed=np.int64(1)).save(tmp_path / "model")
    model = DQN.load(tmp_path / "model", final_learning_rate=0.002)
    assert [model.lr_schedule(left) for left in (1, 0.5, 0)] == pytest.approx([0.01, 0.006, 0.002])
    model.save(tmp_path / "model")
    assert DQN.load(tmp_path / "model", learning_rate=1e-4).lr_schedule(0) == 1e-4
    with pytest.raises((TypeError, ValueError), match="learning_rate"):
        DQN.load(tmp_path / "model", alpha=0.1)


def test_sb3_opens_and_trains_our_model_of_dict_observations(tmp_path):
    space = gym.spaces.Dict(state=gym.spaces.Discrete(2))
    env = gym.wrappers.TransformObservation(Scripted(), lambda state: {"state": state}, space)
    model = DQN(env=env, learning_starts=0, batch_size=4)
    model.save(tmp_path / "model")
    stock = sb3.DQN.load(tmp_path / "model", env)
    assert (weights(stock) == weights(model)).all()
    assert (weights(stock.learn(16)) != weights(model)).any()
    assert model.n_steps == DQN.load(tmp_path / "model").replay_buffer.n_steps == 4


@pytest.mark.parametrize("n_steps", [1, 3])
def test_a_stock_model_carries_on_as_it_was_set_and_obeys_masks(n_steps, tmp_path):
    env = Scripted(3, masks=[[0, 1, 1], [1, 1, 0]])
    sb3.DQN("MlpPolicy", env, n_steps=n_steps, buffer_size=200).save(tmp_path / "stock")
    model = DQN.load(tmp_path / "stock", env).learn(120)
    assert (model.replay_buffer.n_steps, model.double) == (n_steps, False)
    assert {action for state, action in env.taken if state == 1} == {0, 1}
    assert DQN.load(tmp_path / "stock", n_steps=5).replay_buffer.n_steps == 5


def test_a_buffer_and_a_masked_model_of_the_first_format_still_open():
    model = DQN.load(FIXTURES / "dqn-masked-1.zip", Scripted(3, masks=[[0, 0, 1], [1, 0, 0]]))
    assert model.predict([0, 1], deterministic=True)[0].tolist() == [2, 0]
    model.load_replay_buffer(FIXTURES / "dqn-buffer-1.pkl")
    assert model.replay_buffer.priorities.total > 0
    assert model.learn(16).replay_buffer.size() == 32
