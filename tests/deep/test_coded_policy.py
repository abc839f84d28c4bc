import copy

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from deep.dqn_cases import car, weights
from gymnasium import spaces
from stable_baselines3.dqn import MlpPolicy

from gym_features.agents import DQN, CodedPolicy
from gym_features.agents.deep.dqn.q_functions import (
    TARGET,
    CompiledQFunction,
    TorchQFunction,
    q_function_of,
)

SPACES = [
    spaces.MultiDiscrete([5, 3, 7]),
    spaces.Discrete(6),
    spaces.MultiBinary(9),
    spaces.Box(-1, 1, (2, 3)),
]
ACTIONS = spaces.Discrete(3)
each_space = pytest.mark.parametrize("space", SPACES, ids=lambda space: type(space).__name__)
each_depth = pytest.mark.parametrize("net_arch", [[], [8], [8, 5, 6]], ids=str)


def policy_of(space, kind=CodedPolicy, **options):
    torch.manual_seed(0)
    return kind(space, ACTIONS, lambda _: 0.01, **options)


def batch_of(space, size, seed=0):
    space.seed(seed)
    return np.array([space.sample() for _ in range(size)])


@each_space
@each_depth
def test_it_computes_the_dense_layers_function(space, net_arch):
    dense, coded = (policy_of(space, kind, net_arch=net_arch) for kind in (MlpPolicy, CodedPolicy))
    coded.load_state_dict(dense.state_dict())
    observations = batch_of(space, 20)
    expected = dense.q_net(torch.as_tensor(observations)).detach().numpy()
    for kind in (TorchQFunction, CompiledQFunction):
        assert kind(coded).values(observations) == pytest.approx(expected, abs=1e-6)


@each_space
@each_depth
@pytest.mark.parametrize("kind", [TorchQFunction, CompiledQFunction])
def test_its_updates_are_clipped_adam_on_the_active_rows(space, net_arch, kind):
    dense, coded = (policy_of(space, kind, net_arch=net_arch) for kind in (MlpPolicy, CodedPolicy))
    coded.load_state_dict(dense.state_dict())
    table, *others = dense.q_net.parameters()
    optimizers = torch.optim.SparseAdam([table], 0.01, eps=1e-30), torch.optim.Adam(others, 0.01)
    ours, random = kind(coded), np.random.default_rng(0)
    for step in range(6):
        observations = batch_of(space, 4, step)
        # Large and small in turn, so that a fault in clipping shows through Adam's scaling.
        gradient = np.float32(random.normal(size=(4, 3)) * (30 if step % 2 else 0.3))
        ours.values_to_train(observations)
        ours.descend(gradient, 2.0)

        dense.zero_grad()
        dense.q_net(torch.as_tensor(observations)).backward(torch.from_numpy(gradient))
        torch.nn.utils.clip_grad_norm_(dense.parameters(), 2.0)
        active = np.array([spaces.flatten(space, each) for each in observations]).any(axis=0)
        entries = torch.tensor(active).expand_as(table).nonzero().T
        table.grad = torch.sparse_coo_tensor(
            entries, table.grad[tuple(entries)], table.shape, check_invariants=True
        )
        for optimizer in optimizers:
            optimizer.step()
    assert weights(coded) == pytest.approx(weights(dense), abs=2e-4)


def scrambled(space, **options):
    """A scaled policy in which no weight, scale or unit is as it starts."""
    policy = policy_of(space, plain=False, **options)
    with torch.no_grad():
        for numbers in policy.state_dict().values():
            numbers += 0.3 * torch.rand_like(numbers)
    return policy


@each_space
@each_depth
def test_the_compiled_network_computes_and_learns_as_torch_does(space, net_arch):
    policies = [scrambled(space, net_arch=net_arch) for _ in range(2)]
    functions = TorchQFunction(policies[0]), q_function_of(policies[1])
    assert type(functions[1]) is CompiledQFunction
    random, many = np.random.default_rng(0), batch_of(space, 300)
    for step, size in enumerate([4, 4, 300, 4]):
        observations = batch_of(space, size, step)
        gradient = np.float32(random.normal(size=(size, 3)) * (30 if step % 2 else 0.03))
        for function in functions:
            function.values_to_train(observations)
            function.descend(gradient, 2.0)
    for plane in (0, TARGET):
        expected, found = (function.values(many, plane) for function in functions)
        assert found == pytest.approx(expected, abs=2e-4)


def test_new_units_leave_every_value_as_it_was():
    policy, observations = scrambled(SPACES[0]), batch_of(SPACES[0], 9)
    function, networks = q_function_of(policy), (policy.q_net, policy.q_net_target)
    before = [function.values(observations, plane) for plane in (0, TARGET)]
    function.head.moments.zero_()
    function.head.follow(np.float32([2, 14]), [network.q_net[-2] for network in networks])
    assert function.head.units.tolist() == [8, 10]
    for plane, values in enumerate(before):
        assert function.values(observations, plane) == pytest.approx(values, abs=1e-5)


@pytest.mark.parametrize("model_class", [sb3.DQN, DQN])
def test_with_torchs_adam_it_learns_just_as_the_dense_policy(model_class):
    settings = {"learning_rate": 1e-3, "learning_starts": 100, "train_freq": 8, "gradient_steps": 1}
    trained, start = [], None
    for policy in ("MlpPolicy", CodedPolicy):
        layers = {"net_arch": [16], "optimizer_class": torch.optim.Adam}
        layers |= {"plain": True} if policy is CodedPolicy else {}
        model = model_class(policy, car(tiles=3), policy_kwargs=layers, seed=0, **settings)
        start = start or copy.deepcopy(model.policy.state_dict())
        model.policy.load_state_dict(start)
        trained.append(weights(model.learn(200)))
    assert trained[0] == pytest.approx(trained[1], abs=1e-5)


@pytest.mark.parametrize("model_class", [sb3.DQN, DQN])
def test_a_million_features_get_no_dense_gradient(model_class):
    env = car(hash_size=1_000_000)
    options = {"learning_starts": 50, "policy_kwargs": {"net_arch": [4]}, "buffer_size": 200}
    model = model_class(CodedPolicy, env, seed=0, **options)
    table = model.q_net.q_net[0].weight
    before = table.detach().clone()
    model.learn(96)
    assert table.grad is None
    assert 8 <= (table != before).any(dim=0).sum() <= 8 * 100


@pytest.mark.parametrize("tau", [1.0, 0.25])
@pytest.mark.parametrize("space", [SPACES[0], spaces.Discrete(5000)])
def test_the_target_follows_training_and_loaded_weights(tau, space):
    policy = policy_of(space)
    function = q_function_of(policy)
    assert isinstance(function, CompiledQFunction)
    target = copy.deepcopy(policy.q_net.state_dict())
    for step in range(4):
        if step == 2:
            policy.q_net.load_state_dict({name: -value for name, value in target.items()})
        function.values_to_train(batch_of(space, 1, step))
        function.descend(np.ones((1, 3), np.float32), 10)
        function.update_target(tau)
        for name, value in policy.q_net.state_dict().items():
            target[name] = tau * value + (1 - tau) * target[name]
            torch.testing.assert_close(policy.q_net_target.state_dict()[name], target[name])


def test_changes_that_the_compiled_network_cannot_follow_go_through_torch():
    model = DQN("CodedPolicy", car(), learning_starts=16, seed=0)
    table, bias = model.q_net.q_net[0].parameters()
    before = table.detach().clone(), bias.detach().clone()
    table.requires_grad_(False)
    model.learn(48)
    assert table.equal(before[0])
    assert not bias.equal(before[1])
    table.requires_grad_(True)
    model.policy.optimizer = torch.optim.SGD(model.q_net.parameters(), 0.1)
    model.learn(48)
    assert not table.equal(before[0])
    model = DQN("MlpPolicy", car().env, seed=0).learn(1)
    model.q_net.q_net[-1].register_forward_hook(lambda *_: torch.ones(1, 3))
    assert model.q_values([0, 0]).tolist() == [1, 1, 1]
    tanh = policy_of(SPACES[0], activation_fn=torch.nn.Tanh)
    assert type(q_function_of(tanh)) is TorchQFunction


def test_it_survives_sb3s_ways_of_moving_weights(tmp_path):
    space = SPACES[0]
    policy, observations = scrambled(space, net_arch=[8, 4]), batch_of(space, 5)
    expected = q_function_of(policy).values(observations)
    policy.save(tmp_path / "policy.pth")
    for other in (CodedPolicy.load(tmp_path / "policy.pth"), copy.deepcopy(policy)):
        assert (q_function_of(other).values(observations) == expected).all()


@pytest.mark.parametrize("policy", ["CodedPolicy", "MlpPolicy"])
def test_a_model_follows_weights_that_are_replaced_or_edited(policy):
    model = DQN(policy, gym.make("CartPole-v1"), learning_starts=0, seed=0).learn(64)
    observations, vector = batch_of(spaces.Box(-1, 1, (4,)), 5), model.policy.parameters_to_vector()
    expected = model.q_values(observations)
    model.policy.load_from_vector(0 * vector)
    assert np.ptp(model.q_values(observations)) == 0
    model.policy.load_from_vector(vector)
    assert (model.q_values(observations) == expected).all()
    list(model.q_net.parameters())[-1].data[-1] += 100
    assert (model.predict(observations, deterministic=True)[0] == 1).all()


def test_indices_may_start_anywhere():
    shifted, plain = policy_of(spaces.Discrete(4, start=-2)), policy_of(spaces.Discrete(4))
    for kind in (TorchQFunction, CompiledQFunction):
        assert (kind(shifted).values(np.arange(-2, 2)) == kind(plain).values(np.arange(4))).all()


@pytest.mark.parametrize("observation", [[5, 0, 0], [0, -1, 0], [0, 0, 2**40]])
def test_an_index_outside_its_block_is_refused(observation):
    with pytest.raises(ValueError, match="outside the policy's space"):
        policy_of(SPACES[0]).predict(np.array(observation))


@pytest.mark.parametrize(
    "space", [spaces.Dict(a=spaces.Discrete(2)), spaces.Box(0, 255, (3, 8, 8), np.uint8)]
)
def test_other_spaces_are_pointed_to_their_policy(space):
    with pytest.raises(ValueError, match=r"MultiInputPolicy.*CnnPolicy"):
        policy_of(space)


@each_space
@pytest.mark.parametrize("make", [policy_of, scrambled])
@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_a_trace_gives_the_models_values_for_other_observations(space, make):
    policy = make(space)
    example, others = (torch.as_tensor(batch_of(space, size, size)) for size in (1, 7))
    expected = q_function_of(policy).values(others.numpy())
    assert torch.jit.trace(policy.q_net, example)(others).detach() == pytest.approx(
        expected, abs=1e-5
    )
    assert torch.jit.trace(policy, example)(others).tolist() == expected.argmax(axis=1).tolist()
