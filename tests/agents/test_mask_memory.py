import numpy as np
import pytest
from gymnasium import spaces

from gym_features.agents.playing.mask_memory import MaskMemory

ACTIONS = spaces.Discrete(3)


def test_a_mask_that_never_varied_stands_in_and_one_that_did_is_asked_for():
    memory = MaskMemory(spaces.Box(0, 1), ACTIONS)
    memory.note([[0.5]], np.int8([[1, 1, 0]]))
    assert memory.masks_for([[0.1], [0.9]], 2, None).tolist() == [[1, 1, 0]] * 2
    memory.note([[0.5]], np.int8([[1, 1, 1]]))
    with pytest.raises(ValueError, match="action_masks="):
        memory.masks_for([[0.5]], 1, None)
    assert memory.masks_for([[0.5]], 1, [0, 0, 1]).tolist() == [[0, 0, 1]]


def test_each_discrete_state_has_its_own_mask():
    memory = MaskMemory(spaces.Discrete(4, start=5), ACTIONS)
    memory.note([5, 8, 6, 6], np.int8([[1, 0, 0], [0, 1, 1], [1, 0, 0], [1, 1, 0]]))
    assert memory.masks_for([8, 5], 2, None).tolist() == [[0, 1, 1], [1, 0, 0]]
    with pytest.warns(UserWarning, match="may be illegal"):
        assert memory.masks_for(7, 1, None).all()
    with pytest.raises(ValueError, match="cannot tell"):
        memory.masks_for(6, 1, None)


def test_a_new_state_is_not_taken_for_the_others_though_their_masks_agree():
    memory = MaskMemory(spaces.Discrete(3), ACTIONS)
    memory.note([0, 1], np.int8([[1, 1, 0]] * 2))
    with pytest.warns(UserWarning, match="may be illegal"):
        assert memory.masks_for([0, 2], 2, None).tolist() == [[1, 1, 0]] * 2


def test_each_part_of_an_action_needs_a_legal_choice():
    memory = MaskMemory(spaces.Box(0, 1), spaces.MultiDiscrete([2, 2]))
    assert memory.masks_for([0], 1, None) is None
    with pytest.raises(ValueError, match="allows no action"):
        memory.masks_for([0], 1, [1, 1, 0, 0])
