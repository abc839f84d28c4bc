"""A person as the expert, at the keys of the environment's window."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from gym_features.coders.checked_layout import CheckedLayout
from gym_features.wrappers.stack import is_vector, method_of

Key = str | int


@dataclass(frozen=True)
class Keyboard:
    """An expert that answers with the keys that are held down. The arrows stand in for WASD.

    The environment must be a single one with `render_mode="human"`, in a pygame window. Escape, or
    closing the window, stops the run as Ctrl-C does.

    Args:
        keys: The action of each key, or of each tuple of keys: characters or pygame's codes. The
            default is the environment's `get_keys_to_action()`.
        idle: The action while no key is held. The default is the one nearest to 0.
        correcting: Abstain while no key is held. DAgger's learner then drives until a key takes
            over, and only those steps are labelled.
    """

    keys: Mapping[Key | tuple[Key, ...], Any] | None = None
    _: KW_ONLY
    idle: Any = None
    correcting: bool = False

    def reader(self, env: Any) -> Callable[[Any], Any]:
        """A function that gives the action now, for a `StateExpert` in `env`."""
        if is_vector(env) or env.render_mode != "human":
            raise ValueError('A Keyboard needs one environment, made with render_mode="human".')
        if (keys := self.keys) is None:
            if method_of(env.unwrapped, "get_keys_to_action") is None:
                raise ValueError('The environment has no keys. Give some: Keyboard({"a": 0, ...}).')
            keys = env.unwrapped.get_keys_to_action()
        layout, idle = CheckedLayout(env.action_space, "action"), self.idle
        layout.checked([*keys.values()], source=" of the keys")
        if idle is None:
            idle = layout.member(np.clip(0, layout.low, layout.high))
        actions = {_codes(chord): action for chord, action in keys.items()}
        return _Reader(actions, None if self.correcting else idle)


class _Reader:
    def __init__(self, actions: dict[frozenset[int], Any], idle: Any) -> None:
        self._actions, self._idle = actions, idle
        self._held: list[int] = []

    def __call__(self, _: Any) -> Any:
        """That of the most keys, and then of the latest. A tap since the last call counts too."""
        import pygame

        arrows = pygame.K_UP, pygame.K_LEFT, pygame.K_DOWN, pygame.K_RIGHT
        letters, tapped = dict(zip(arrows, map(ord, "wasd"), strict=True)), []
        for event in pygame.event.get():
            key = getattr(event, "key", None)
            if event.type == pygame.QUIT or (event.type, key) == (pygame.KEYDOWN, pygame.K_ESCAPE):
                raise KeyboardInterrupt
            if event.type == pygame.KEYDOWN:
                self._held.append(event.key)
                tapped.append(event.key)
            elif event.type == pygame.KEYUP:
                self._held = [held for held in self._held if held != key]
        known = frozenset().union(*self._actions)
        keys = [key if key in known else letters.get(key) for key in self._held + tapped]
        when = {key: order for order, key in enumerate(keys)}
        if chords := [chord for chord in self._actions if chord <= when.keys()]:
            return self._actions[max(chords, key=lambda c: (len(c), sorted(when[k] for k in c)))]
        return self._idle


def _codes(chord: Key | tuple[Key, ...]) -> frozenset[int]:
    keys = chord if isinstance(chord, tuple) else (chord,)
    if any(isinstance(key, str) and len(key) != 1 for key in keys):
        raise ValueError(f"A key is one character, or a code such as pygame.K_UP, not {chord!r}.")
    return frozenset(ord(key.lower()) if isinstance(key, str) else key for key in keys)
