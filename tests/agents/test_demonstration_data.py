from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gym_features.agents import Demonstrations
from gym_features.agents.demonstrations.data import as_demonstrations


def two_episodes():
    """0, 1, 2 ends in the terminal state 3, and 10, 11 times out at 12."""
    seen = np.array([0, 1, 2, 10, 11])
    return Demonstrations(seen, seen % 2, [1, 0, 0, 1, 0], seen / 2, [3, 12], [True, False])


def test_transitions_say_where_each_step_led_and_how_it_ended():
    steps = two_episodes().transitions()
    assert steps.next_observations.tolist() == [1, 2, 3, 11, 12]
    assert (steps.terminated.tolist(), steps.truncated.tolist()) == (
        [0, 0, 1, 0, 0],
        [0, 0, 0, 0, 1],
    )
    with pytest.raises(ValueError, match="need rewards and last_observations and terminated"):
        Demonstrations([1], [0], [True]).transitions()


@given(st.slices(5) | st.lists(st.integers(-5, 4), min_size=1))
def test_any_choice_of_rows_keeps_each_step_whole(rows):
    shown = two_episodes()
    seen = shown.observations[rows]
    if len(seen) == 0:
        with pytest.raises(ValueError, match="empty"):
            shown[rows]
        return
    steps = shown[rows].transitions()
    assert steps.observations.tolist() == seen.tolist() == (2 * steps.rewards).tolist()
    assert steps.next_observations.tolist() == (seen + 1).tolist()
    assert steps.terminated.tolist() == (seen == 2).tolist()
    assert shown[rows].episode_starts.tolist() == [True, *(np.diff(seen) != 1)]


def test_episodes_come_apart_and_join_again():
    first, second = two_episodes().episodes()
    assert (first.observations.tolist(), second.last_observations.tolist()) == ([0, 1, 2], [12])
    assert as_demonstrations([second, first]).episode_returns.tolist() == [10.5, 1.5]
    with pytest.raises(TypeError, match=r"shown\.episodes\(\)"):
        two_episodes()[0]


def test_nested_demonstrations_are_saved_without_pickles(tmp_path):
    seen = {"hand": (np.int8([1, 2]), np.ones((2, 3), np.float32)), 7: ["left", "right"]}
    Demonstrations(seen, [0, 1], rewards=[0.5, 1]).save(tmp_path / "shown.npz")
    back = Demonstrations.load(tmp_path / "shown.npz")
    np.testing.assert_equal(back.observations, seen | {7: np.array(seen[7])})
    assert back.observations["hand"][0].dtype == np.int8
    assert (back.rewards.tolist(), back.episode_starts) == ([0.5, 1], None)


def test_pandas_columns_of_arrays_and_of_dicts():
    import pandas as pd

    places = list(np.arange(6.0).reshape(3, 2))
    frame = pd.DataFrame({"place": places, "push": [[1], [2], [3]]}, index=[7, 5, 9])
    shown = Demonstrations(frame.place, frame.push)
    assert (shown.observations.tolist(), shown.actions.shape) == ([[0, 1], [2, 3], [4, 5]], (3, 1))
    records = pd.Series(frame.to_dict("records"))
    assert Demonstrations(records, frame.push).observations["place"].shape == (3, 2)
    pairs = Demonstrations(pd.Series(zip(places, places, strict=True)), frame.push).observations
    assert [part.shape for part in pairs] == [(3, 2), (3, 2)]


@pytest.mark.parametrize(
    ("terminal", "info", "terminated"),
    [
        (True, {"TimeLimit.truncated": True}, [False]),
        (True, {"TimeLimit.truncated": False}, [True]),
        (True, None, None),
        (False, None, [False]),
    ],
)
def test_a_trajectory_is_terminated_only_on_evidence(terminal, info, terminated):
    infos = info and [{}, info]
    trajectory = SimpleNamespace(obs=np.arange(3), acts=[0, 1], infos=infos, terminal=terminal)
    np.testing.assert_equal(Demonstrations.from_imitation(trajectory).terminated, terminated)
