import copy
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from imitation_cases import Counter, Spaces, count_in_threes, counters, driving
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

import gym_features as gf
from gym_features import storage
from gym_features.agents import BehaviorCloning, DAgger, record_demonstrations
from gym_features.agents.imitation import dagger

PLANE = Spaces(spaces.Box(-1, 1, (2,)), spaces.Discrete(2))
ROWS = np.array([[-1, 0], [-0.5, 1], [0.1, -1], [0.5, 0.5], [1, 0]])
ACTIONS = np.array([0, 0, 1, 1, 1])


def greedy(agent, observations):
    return agent.predict(observations, deterministic=True)[0]


def same_weights(first, second):
    ours, theirs = first.policy.arrays(), second.policy.arrays()
    return all(np.array_equal(ours[name], theirs[name]) for name in ours)


def push_with_the_velocity(observation):
    return 2 * int(observation[1] > 0)


def test_five_rows_are_enough():
    agent = BehaviorCloning(PLANE, seed=0)
    assert agent.fit(ROWS.tolist(), ACTIONS.tolist()) is agent
    assert np.array_equal(greedy(agent, ROWS), ACTIONS)
    assert greedy(agent, ROWS[0]) in PLANE.action_space
    assert (agent.n_labels, agent.validation_loss) == (5, None)
    assert agent.training_loss < 0.01


def test_a_fit_notes_where_its_rows_lie_for_the_pictures():
    agent = BehaviorCloning(PLANE, updates=1).fit(ROWS, ACTIONS)
    assert sorted(agent.visits.points.tolist()) == np.float32(ROWS).tolist()
    first = agent.demonstrations[:1]
    assert agent.fit(first).visits.points.tolist() == first.observations.tolist()


def test_asking_for_input_masks_changes_no_weight():
    plain = BehaviorCloning(PLANE, updates=5, seed=0)
    masked = BehaviorCloning(PLANE, input_masks=True, updates=5, seed=0)
    assert same_weights(plain.fit(ROWS, ACTIONS), masked.fit(ROWS, ACTIONS))


def test_held_out_rows_test_the_network_and_then_train_it():
    rng = np.random.default_rng(0)
    env = Spaces(spaces.Box(0, 1, (30,)), PLANE.action_space)
    rows, actions = rng.random((200, 30)), rng.integers(2, size=200)
    agent = DAgger(env, lambda _: 0, updates=300, seed=0).fit(rows, actions)
    assert agent.validation_loss > np.log(2)
    assert np.array_equal(greedy(agent, rows), actions)
    # Rows that it has been trained on are not held out again.
    assert agent.fit(rng.random((50, 30)), rng.integers(2, size=50)).validation_loss > np.log(2)
    assert agent.fit().validation_loss is None


def test_badly_scaled_and_constant_inputs_do_no_harm():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.normal(0, 1e-8, 1000), rng.normal(1e6, 1e4, 1000), np.full(1000, 7.1)]
    env = Spaces(spaces.Box(-np.inf, np.inf, (3,)), PLANE.action_space)
    agent = BehaviorCloning(env, updates=200, seed=0).fit(rows, rows[:, 0] > 0)
    assert np.mean(greedy(agent, rows) == (rows[:, 0] > 0)) > 0.98


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([3, 2], start=[1, -1]),
        spaces.MultiBinary(3),
        spaces.Box(0, 4, (2, 2), np.int64),
        spaces.Box(np.float32(0.7), np.float32(0.9), ()),
    ],
)
def test_actions_come_back_in_their_space(space):
    space.seed(0)
    actions = [space.sample() for _ in ROWS]
    agent = BehaviorCloning(Spaces(PLANE.observation_space, space), updates=300, seed=0)
    assert greedy(agent.fit(ROWS, actions), ROWS) == pytest.approx(np.array(actions), abs=0.01)
    assert all(agent.predict(row)[0] in space for row in 30 * ROWS)


def test_tuple_and_dict_observations():
    def sticks_at_17(hand):
        return int(hand[0] < 17)

    env = gym.make("Blackjack-v1")
    agent = DAgger(env, sticks_at_17, steps_per_round=500, updates=100, seed=0).learn(1000)
    assert [greedy(agent, (total, 5, 0)) for total in (12, 16, 17, 20)] == [1, 1, 0, 0]

    space = spaces.Dict(side=spaces.Discrete(2), place=PLANE.observation_space)
    shown = {"place": np.tile(ROWS, (2, 1)), "side": np.repeat([0, 1], 5)}
    agent = BehaviorCloning(Spaces(space, PLANE.action_space), validation_fraction=0, seed=0)
    actions = np.r_[ACTIONS, 1 - ACTIONS]
    assert np.array_equal(greedy(agent.fit(shown, actions), shown), actions)
    with pytest.raises(ValueError, match=r"lacks the keys \['side'"):
        agent.predict({"place": ROWS[0]})


@pytest.mark.parametrize("coding", [gf.TileCoding, gf.CoarseCoding, gf.RadialBasis])
def test_coded_observations_and_their_coder_after_loading(coding, tmp_path):
    raw = gym.make("MountainCar-v0")
    expert = push_with_the_velocity
    agent = DAgger(coding(raw), expert, steps_per_round=500, updates=150, seed=0).learn(1500)
    agent.save(tmp_path / "agent.npz")
    loaded = gf.load(tmp_path / "agent.npz")
    assert gf.evaluate(loaded, raw, episodes=5).terminated.all()
    assert DAgger.load(tmp_path / "agent.npz", loaded.wrap(raw)).coder == agent.coder
    with pytest.raises(ValueError, match="coded differently"):
        DAgger.load(tmp_path / "agent.npz", raw)
    with pytest.raises(ValueError, match=r"agent\.coder\.encode"):
        loaded.fit(ROWS, ACTIONS)


def test_an_agent_with_a_menu_of_actions_keeps_it_and_teaches_continuous_ones(tmp_path):
    raw = gym.make("Pendulum-v1")
    agent = BehaviorCloning(gf.DiscreteActions(raw, levels=5), lambda _: 3, updates=50, seed=0)
    agent.learn(50).save(tmp_path / "agent.npz")
    loaded = gf.load(tmp_path / "agent.npz")
    assert loaded.wrap(raw).action_space == spaces.Discrete(5)
    assert record_demonstrations(raw, loaded, steps=2, seed=0).actions.tolist() == [[1.0], [1.0]]


def test_an_sb3_model_is_an_expert_and_sb3_evaluates_the_clone():
    env = gym.make("Pendulum-v1")
    expert = PPO("MlpPolicy", env, seed=0)
    with torch.no_grad():
        expert.policy.action_net.weight *= 100
    agent = BehaviorCloning(env, expert, updates=300, seed=0).learn(1000)
    shown = record_demonstrations(env, expert, steps=200, seed=1)
    assert (
        np.abs(greedy(agent, shown.observations) - shown.actions).mean() < 0.2 * shown.actions.std()
    )
    remembering = BehaviorCloning(Counter(), history=2, lstm=8, updates=200, seed=0).learn(100)
    assert evaluate_policy(remembering, Monitor(Counter()), 3) == (4, 0)


def test_an_expert_policy_remembers_only_through_its_state():
    class Counts:
        def predict(self, observations, state=None):
            count = 0 if state is None else state + 1
            return [count % 3], count

    venv = DummyVecEnv([Counter])
    policy, observations = gf.agents.ExpertPolicy(venv, Counts()), venv.reset()
    _, state = policy.predict(observations)
    assert policy.predict(observations, state)[0] == [1]
    assert policy.predict(observations)[0] == [0]


def test_a_minari_data_set(tmp_path, monkeypatch, recwarn):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episodes = [
        EpisodeBuffer(
            observations=np.array([[length, step] for step in range(length + 1)], np.float32),
            actions=np.arange(length) % 3,
            rewards=[1.0] * length,
            terminations=[False] * (length - 1) + [length == 4],
            truncations=[False] * (length - 1) + [length != 4],
        )
        for length in (4, 6)
    ]
    given = {"observation_space": Counter.observation_space, "action_space": Counter.action_space}
    minari.create_dataset_from_buffers("counter-v0", episodes, **given)
    dataset = minari.load_dataset("counter-v0")
    shown = gf.agents.Demonstrations.from_minari(dataset)
    assert np.flatnonzero(shown.episode_starts).tolist() == [0, 4]
    assert (shown.episode_returns.tolist(), shown.terminated.tolist()) == ([4, 6], [True, False])
    assert shown.last_observations.tolist() == [[4, 4], [6, 6]]
    agent = BehaviorCloning(Counter(), validation_fraction=0, seed=0).fit(dataset)
    assert np.array_equal(greedy(agent, shown.observations), shown.observations[:, 1] % 3)
    agent.updates = 1
    parts = list(dataset)[:1], dataset[1], dataset.iterate_episodes([0, 1])
    assert [agent.fit(part).n_labels for part in parts] == [4, 6, 10]


def test_an_autoencoder_makes_few_labels_go_further():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(5000, 2))
    rows = causes @ rng.normal(size=(2, 200)) + rng.normal(0, 3, (5000, 200))
    env = Spaces(spaces.Box(-np.inf, np.inf, (200,)), spaces.Box(-5, 5, (2,)))
    errors = []
    for pretrains in (False, True):
        agent = BehaviorCloning(env, updates=300, validation_fraction=0, seed=0)
        if pretrains:
            agent.pretrain(rows[:4000], updates=200)
        agent.fit(rows[:20], causes[:20])
        errors.append(np.mean((greedy(agent, rows[4000:]) - causes[4000:]) ** 2))
    assert errors[1] < 0.7 * errors[0]


def test_an_autoencoder_learns_choices_too():
    agent = BehaviorCloning(Spaces(spaces.Discrete(10), PLANE.action_space), seed=0)
    assert agent.pretrain(np.arange(10), updates=200, corruption=0).reconstruction_loss < 0.05


@pytest.mark.parametrize("lengths", [None, [7], [3, 8, 5, 4]])
def test_three_rounds_of_50_steps_are_150_labels(lengths):
    asked, sizes = [], []

    def expert(observation):
        asked.append(observation)
        return count_in_threes(observation)

    for _ in range(2):
        asked.clear()
        env = Counter() if lengths is None else counters(lengths)
        agent = DAgger(env, expert, steps_per_round=50, updates=2, history=2, seed=0)
        agent.learn(150, callback=lambda agent: sizes.append(agent.n_labels))
        assert (agent.n_labels, agent.expert_queries, len(asked), agent.rounds) == (
            150,
            150,
            150,
            3,
        )
    assert sizes == pytest.approx([50, 100, 150] * 2, abs=len(lengths or [1]) - 1)
    # Episodes that ran across rounds are still stored whole and in order.
    counts = agent.labelled.observations[:, 1]
    assert np.array_equal(np.diff(counts) == 1, np.diff(agent.labelled.episodes) == 0)
    assert np.array_equal(agent.labelled.actions[:, 0], counts % 3)
    assert set(agent.episode_lengths) == set(lengths or [5])


@pytest.mark.parametrize(
    ("mixing", "shares"), [(0, [1, 0, 0]), (0.5, [1, 0.5, 0.25]), ([0.2, 0.9], [0.2, 0.9, 0.9])]
)
def test_the_expert_drives_as_the_schedule_says(mixing, shares):
    env = Counter()
    agent = DAgger(env, lambda _: 2, steps_per_round=500, mixing=mixing, updates=1, seed=0)
    agent.policy.layers()[-1][1][:] = [100, 0, 0]  # the learner always takes action 0
    agent.learn(1500)
    assert np.mean(np.reshape(env.taken, (3, 500)) == 2, axis=1) == pytest.approx(shares, abs=0.06)
    assert (agent.labelled.actions == 2).all()
    assert np.array_equal(agent.episode_returns, np.reshape(env.taken, (-1, 5)).sum(1))


def test_a_second_fit_replaces_a_clones_rows_and_joins_daggers():
    for kind, rows in ((BehaviorCloning, 5), (DAgger, 10)):
        agent = kind(Counter(), updates=1)
        assert agent.fit(ROWS, ACTIONS).fit(ROWS, ACTIONS).n_labels == rows
    assert agent.expert_share == 0


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("kind", [BehaviorCloning, DAgger])
def test_an_interrupted_run_keeps_its_labels_and_its_last_training(kind, error, tmp_path):
    def expert(observation):
        if len(env.taken) in stops:
            stops.remove(len(env.taken))
            raise error
        return count_in_threes(observation)

    env, stops = Counter(), [13, 170]
    rounds = {"steps_per_round": 50} if kind is DAgger else {}
    agent = kind(env, expert, updates=100, seed=0, **rounds)
    with pytest.raises(error):
        agent.learn(150)
    agent.save(tmp_path / "agent.npz")
    loaded = kind.load(tmp_path / "agent.npz")
    shown = loaded.demonstrations
    assert shown.actions.tolist() == [0, 1, 2, 0, 1] * 2 + [0, 1, 2]
    with pytest.raises(ValueError, match=r"not been trained.*13 labels"):
        loaded.predict([5, 0])
    assert np.array_equal(greedy(loaded.fit(), shown.observations), shown.actions)

    agent.updates = 2
    trained = copy.deepcopy(agent.learn(150))
    with pytest.raises(error):
        agent.learn(150)
    assert (agent.n_labels, agent.expert_queries) == (170, 170)
    assert same_weights(agent, trained)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (BehaviorCloning, {}),
        (DAgger, {}),
        (DAgger, {"steps_per_round": 20, "mixing": 0.5}),
        (DAgger, {"steps_per_round": 45, "history": 2, "lstm": 4}),
    ],
)
def test_short_calls_of_learn_add_up_to_one_long_one(kind, settings, monkeypatch):
    monkeypatch.setattr(dagger, "FIRST_ROUND", 25)

    def make():
        return kind(driving("ObstacleDriving"), updates=4, seed=0, **settings)

    whole, split = make().learn(120), make()
    for _ in range(6):
        gf.evaluate(split.learn(20), driving("ObstacleDriving"), episodes=1)
    assert same_weights(whole, split)
    assert whole.validation_loss == split.validation_loss
    assert whole.episode_returns.tolist() == split.episode_returns.tolist() != []


@pytest.mark.parametrize("lengths", [None, [7, 7, 7]])
def test_episodes_run_on_between_calls_unless_the_environment_is_used(lengths):
    env = Counter(7) if lengths is None else counters(lengths)
    agent = DAgger(env, count_in_threes, updates=1)
    for _ in range(6):
        agent.learn(4)
    assert set(agent.episode_lengths) == {7}
    env.reset()
    shown = agent.learn(9).demonstrations
    counts = shown.observations[:, 1]
    assert np.array_equal(shown.actions, counts % 3)
    assert (np.diff(counts)[~shown.episode_starts[1:]] == 1).all()
    assert set(agent.episode_lengths) == {7}


def test_dagger_takes_sb3s_vector_environment():
    agent = DAgger(
        DummyVecEnv([lambda: Counter(4), Counter]), steps_per_round=50, updates=100, seed=0
    )
    assert set(agent.learn(100).episode_lengths) == {4, 5}
    assert gf.evaluate(agent, Counter(), episodes=1).mean == 4


@pytest.mark.parametrize("head", ["categorical", "autoregressive"])
def test_the_learner_obeys_masks_of_several_parts_and_asks_for_them(head, tmp_path):
    class Pairs(Counter):
        action_space = spaces.MultiDiscrete([3, 2])

        def action_masks(self):
            first, second = self.expert_action()
            return np.r_[np.arange(3) == first, np.arange(2) == second]

        def expert_action(self):
            return self.seen[1].astype(int) % [3, 2]

        def step(self, action):
            assert list(action) == list(self.expert_action())
            return super().step(0)

    envs = gym.vector.SyncVectorEnv([Pairs] * 3)
    DAgger(envs, head=head, updates=1, seed=0).learn(50).save(tmp_path / "agent.npz")
    loaded = DAgger.load(tmp_path / "agent.npz")
    assert gf.evaluate(loaded, Pairs(), episodes=1).lengths == [5]
    with pytest.raises(ValueError, match="learnt with action masks"):
        loaded.predict([5, 0])


def test_a_callback_stops_the_run():
    agent = DAgger(Counter(), steps_per_round=10, updates=1)
    assert agent.learn(100, callback=lambda agent: agent.rounds < 2).n_labels == 20


def test_runs_repeat_whatever_else_goes_on():
    def meddle(agent):
        agent.predict([0, 0, 0])
        gf.evaluate(agent, episodes=1)
        torch.rand(1)

    def run(seed, **options):
        agent = DAgger(driving("LaneKeeping"), head="latent", mixing=0.5, updates=5, seed=seed)
        return agent.learn(700, **options)

    before = torch.get_rng_state()
    first = run(0)
    assert torch.equal(before, torch.get_rng_state())
    assert same_weights(first, run(0, callback=meddle, progress_bar=True))
    assert not same_weights(first, run(1))


@pytest.mark.parametrize("head", ["categorical", "gaussian", "mixture", "autoregressive", "latent"])
def test_a_saved_or_copied_agent_goes_on_as_the_original(head, tmp_path):
    settings = {"head": head, "history": 2, "lstm": 4, "input_masks": True, "mixing": [1, 0.3]}
    agent = DAgger(driving("ObstacleDriving"), steps_per_round=30, updates=5, seed=0, **settings)
    agent.learn(60).search_mask(queries=2, candidates=2)
    agent.save(tmp_path / "agent.npz")
    with np.load(tmp_path / "agent.npz", allow_pickle=False) as archive:
        assert all(archive[name].dtype != object for name in archive)
    loaded = DAgger.load(tmp_path / "agent.npz", driving("ObstacleDriving"))
    twins = [loaded, copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))]
    rows = np.random.default_rng(0).normal(size=(4, 4))
    action = agent.predict(rows)[0]
    agent.learn(30)
    for twin in twins:
        assert np.array_equal(twin.predict(rows)[0], action)
        assert same_weights(twin.learn(30), agent)
        assert (twin.expert_queries, twin.validation_loss) == (
            agent.expert_queries,
            agent.validation_loss,
        )


def test_a_file_of_the_first_format_still_opens():
    agent = gf.load(Path(__file__).parents[1] / "fixtures" / "dagger-1.npz")
    assert greedy(agent, [0.1, 0, 1, 8]) == pytest.approx([-0.121632, 0.202970], abs=1e-5)
    assert agent.n_labels == 40


def test_a_masked_clone_of_the_first_format_acts_as_it_did():
    agent, state = gf.load(Path(__file__).parents[1] / "fixtures" / "bc-masked-1.npz"), None
    steps = {(0, 0.5, -0.5): -0.376886, (2, -0.3, 0.9): 0.512194, (1, 0.8, 0.1): 0.988848}
    for (choice, *numbers), released in steps.items():
        action, state = agent.predict((choice, np.float32(numbers)), state, deterministic=True)
        assert action == pytest.approx([released], abs=1e-5)


@pytest.mark.parametrize("method", ["fit", "search_mask"])
def test_a_clone_without_labels_says_so(method):
    agent = gf.load(Path(__file__).parents[1] / "fixtures" / "bc-masked-1.npz")
    with pytest.raises(ValueError, match="holds no labels"):
        getattr(agent, method)()


def test_files_that_do_not_fit_are_refused(tmp_path):
    path = tmp_path / "agent.npz"
    DAgger(Counter(), updates=1).learn(10).save(path)
    header, arrays = storage.read_agent(path)
    with pytest.raises(ValueError, match=r"gf\.load"):
        BehaviorCloning.load(path)
    with pytest.raises(ValueError, match="like the one it was trained on"):
        DAgger.load(path, gym.make("Acrobot-v1"))
    with pytest.raises(ValueError, match="no environment"):
        DAgger.load(path).learn(10)
    for name, damaged in {
        "encoder.0.weight": arrays["encoder.0.weight"] * np.nan,
        "head.logits.bias": np.zeros(1),
        "labelled.actions": arrays["labelled.actions"] + 3,
        "labelled.episodes": np.arange(3),
    }.items():
        storage.write_agent(path, header, arrays | {name: damaged})
        with pytest.raises(ValueError, match="is damaged"):
            DAgger.load(path)


def with_value(array, row, value):
    changed = np.array(array, float)
    changed[row] = value
    return changed


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((ROWS, ACTIONS[:4]), "5 observations but 4 actions"),
        ((ROWS[:, :1], ACTIONS), r"shape \(2,\), but got shape \(1,\)"),
        ((ROWS, np.eye(2)[ACTIONS]), r"actions has shape \(2,\)"),
        ((with_value(ROWS, 3, np.nan), ACTIONS), "Row 3 of the observations holds nan"),
        ((with_value(ROWS, 1, np.inf), ACTIONS), "Row 1 of the observations holds inf"),
        (([[0, 0], [0, 0], [0]], [0, 0, 0]), "Row 2 of the observations does not fit"),
        ((ROWS, with_value(ACTIONS, 4, 2)), "Row 4 of the actions holds 2.* from 0 to 1"),
        ((ROWS, with_value(ACTIONS, 2, 0.5)), "Row 2 of the actions holds 0.5.* whole number"),
        ((ROWS, ["go"] * 5), "Row 0 of the actions does not fit"),
        ((ROWS[:0], ACTIONS[:0]), "empty"),
        ((ROWS, ACTIONS, [0, 3]), "2 episode_starts but 5 actions"),
        ((ROWS, ACTIONS, [0, 1, 2, 3, 4]), "not positions"),
        ((ROWS,), "Give observations and actions"),
    ],
)
def test_bad_demonstrations_are_named_and_change_nothing(data, message):
    agent = BehaviorCloning(PLANE, updates=1).fit(ROWS, ACTIONS)
    before = copy.deepcopy(agent)
    with pytest.raises((ValueError, TypeError), match=message):
        agent.fit(*data)
    assert agent.n_labels == 5
    assert same_weights(agent, before)


def test_a_box_action_beyond_its_bound_is_clipped():
    agent = BehaviorCloning(Spaces(PLANE.observation_space, spaces.Box(0, 0.7, (1,))), updates=1)
    assert agent.fit(ROWS, 9 * ACTIONS).demonstrations.actions.ravel() == pytest.approx(
        0.7 * ACTIONS
    )


UNBOUNDED = Spaces(PLANE.observation_space, spaces.Box(-np.inf, np.inf, (1,)))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: DAgger(Counter(), alpha=0.1), "Did you mean learning_rate"),
        (lambda: DAgger(PLANE), "There is no expert"),
        (lambda: BehaviorCloning(gym.make("CartPole-v1")).learn(10), "There is no expert"),
        (lambda: BehaviorCloning(PLANE, head="mixtures"), "Did you mean 'mixture'"),
        (lambda: BehaviorCloning(PLANE, head="gaussian"), "needs a Box"),
        (lambda: BehaviorCloning(UNBOUNDED, head="autoregressive"), "unbounded"),
        (lambda: BehaviorCloning(PLANE, history=0), "history must be"),
        (lambda: BehaviorCloning(PLANE, net_arch=64), "net_arch must list"),
        (lambda: BehaviorCloning(PLANE, net_arch=[10**5] * 2), "over the limit"),
        (lambda: BehaviorCloning(PLANE, lstm=True).fit(ROWS, ACTIONS), "episode_starts="),
        (lambda: BehaviorCloning(PLANE).predict([0, np.nan]), "holds nan in column 1"),
        (lambda: BehaviorCloning(PLANE).predict([0, 0], action_masks=[0, 0]), "allows no action"),
        (lambda: BehaviorCloning(PLANE).search_mask(), "not been trained"),
        (lambda: setattr(BehaviorCloning(PLANE), "history", 4), "cannot change"),
        (lambda: setattr(DAgger(Counter()), "learning_rate", -1), "learning_rate must be"),
        (lambda: DAgger(Counter(), mixing=2), "mixing must be"),
        (lambda: DAgger(Counter(), steps_per_round=0), "steps_per_round must be"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_thread_settings_are_put_back():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        BehaviorCloning(PLANE, updates=1).fit(ROWS, ACTIONS).predict(np.zeros((999, 2)))
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_divergence_is_reported_and_taken_back():
    agent = BehaviorCloning(UNBOUNDED, learning_rate=1e15, seed=0)
    before = copy.deepcopy(agent)
    with pytest.raises(FloatingPointError, match="Lower learning_rate"):
        agent.fit(ROWS, ACTIONS)
    assert same_weights(agent, before)


@pytest.mark.slow
def test_the_search_drops_an_appended_previous_action():
    def make():
        return gf.PreviousAction(driving("CausalDriving", light="random"))

    env = gym.vector.SyncVectorEnv([make] * 10)
    agent = BehaviorCloning(env, input_masks=True, updates=300, seed=0).learn(15_000)
    found = agent.search_mask(queries=100)
    assert found.mask[[0, 2, 3]].tolist() == [True, False, False]
    assert 50 < found.queries == agent.expert_queries - 15_000 <= 100


def test_a_fit_takes_the_normalizing_statistics_of_its_time():
    env = gym.wrappers.NormalizeObservation(gym.make("MountainCar-v0"))
    agent = BehaviorCloning(env, lambda _: 0, updates=1, seed=0).learn(10)
    agent.fit(record_demonstrations(env, lambda _: 0, steps=100))
    count = env.obs_rms.count
    env.reset()
    assert agent.wrap(gym.make("MountainCar-v0")).obs_rms.count == count > 110
