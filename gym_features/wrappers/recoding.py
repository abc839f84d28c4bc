"""Putting an agent's coder on another environment, and checking that it fits."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict

from gym_features.coders import Coder
from gym_features.coders.spaces import describe_space, paths_and_leaves
from gym_features.wrappers.coding import CODINGS, chosen_space
from gym_features.wrappers.stack import find_coder, is_vector, observation_space_of


def has_coding(env: Any, coder: Coder) -> bool:
    """Whether `env` is coded by `coder`. Any other coding is an error, unless it is its input."""
    present = find_coder(env)
    if present is None or (present != coder and present.output_space == coder.input_space):
        return False
    check_same_coding(coder, present)
    return True


def coding_arguments(env: Any, coder: Coder) -> dict[str, Any]:
    """Those of the wrapper that puts `coder` on `env`, whose observations must fit it."""
    space, own, keys = observation_space_of(env), coder.input_space, {}
    if isinstance(own, Dict) and isinstance(space, Dict) and set(own) < set(space):
        space, keys = chosen_space(space, list(own)), {"keys": list(own)}
    check_shapes("The coder", own, space)
    return {**coder.arguments, **keys}


def with_coding(env: Any, coder: Coder) -> Any:
    if is_vector(env):
        from gym_features.wrappers import vector

        return vector.CODINGS[coder.kind](env, **coding_arguments(env, coder))
    return CODINGS[coder.kind](env, **coding_arguments(env, coder))


def check_same_coding(expected: Coder | None, found: Coder | None) -> None:
    """Raise ValueError unless the two coders give the same features."""
    if expected is found:
        return
    if expected is None or found is None or expected.kind != found.kind:
        cause = f"it has {found or 'no coding'}, and the agent has {expected or 'no coding'}"
    else:
        ours, theirs = expected.settings(), found.settings()
        # The bounds in use are among the settings, so those that the space declares do not matter.
        for settings in (ours, theirs) if "low" in ours else ():
            settings["space"] = _outline(settings["space"])
        differing = [name for name in ours if ours[name] != theirs.get(name)]
        if not differing:
            return
        cause = f"it differs in {', '.join(differing)}"
    raise ValueError(
        f"The environment is coded differently from the agent: {cause}. "
        "Use agent.wrap(env) on the raw environment to get the agent's own coding."
    )


def check_shapes(who: str, own: Any, found: Any) -> None:
    """Raise ValueError unless two spaces are the same, apart from the bounds of their Boxes."""
    ours, theirs = (
        {
            path: leaf.shape if isinstance(leaf, Box) else describe_space(leaf)
            for path, leaf in leaves
        }
        for leaves in map(paths_and_leaves, (own, found))
    )
    if ours != theirs:
        raise ValueError(
            f"{who} was made for {own}, but this environment observes {found}. Give an "
            "environment like the one it was trained on."
        )


def _outline(description: Any) -> Any:
    """A space's description with only the shape left of each Box."""
    if isinstance(description, list):
        return [_outline(part) for part in description]
    if not isinstance(description, dict):
        return description
    if description["type"] == "Box":
        return np.shape(description["low"])
    return {key: _outline(value) for key, value in description.items()}
