"""Putting an agent's coder on another environment, and checking that it fits."""

from typing import Any

from gymnasium.spaces import Box, Dict, Tuple

from gym_features.coders import Coder
from gym_features.coders.spaces import describe_space, parts_of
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

        return vector.coded(env, type(coder), **coding_arguments(env, coder))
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
        if "low" in ours:
            ours["space"], theirs["space"] = (_outline(c.input_space) for c in (expected, found))
        # The scaling of steps changes no feature.
        differing = [n for n in ours if ours[n] != theirs.get(n) and n != "step_scaling"]
        if not differing:
            return
        cause = f"it differs in {', '.join(differing)}"
    raise ValueError(
        f"The environment is coded differently from the agent: {cause}. "
        "Use agent.wrap(env) on the raw environment to get the agent's own coding."
    )


def check_shapes(who: str, own: Any, found: Any) -> None:
    """Raise ValueError unless two spaces are the same, apart from the bounds of their Boxes."""
    if _outline(own) != _outline(found):
        raise ValueError(
            f"{who} was made for {own}, but this environment observes {found}. Give an "
            "environment like the one it was trained on."
        )


def _outline(space: Any) -> Any:
    """A space's description, with only the shape of each Box."""
    if isinstance(space, Dict | Tuple):
        return {key: _outline(part) for key, part in parts_of(space).items()}
    return space.shape if isinstance(space, Box) else describe_space(space)
