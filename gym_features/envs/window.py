"""The window of the render mode "human"."""

from typing import Any

import gymnasium as gym
import numpy as np


class Window:
    """Shows pictures at a steady rate. It opens at the first one."""

    def __init__(self) -> None:
        self._pygame: Any = None

    def show(self, picture: np.ndarray, frames_per_second: float) -> None:
        if self._pygame is None:
            try:
                import pygame
            except ImportError:
                raise gym.error.DependencyNotInstalled(
                    'render_mode="human" needs pygame: pip install "gym-features[render]"'
                ) from None
            pygame.display.init()
            self._screen = pygame.display.set_mode(picture.shape[1::-1])
            self._pygame, self._clock = pygame, pygame.time.Clock()
        self._screen.blit(self._pygame.surfarray.make_surface(picture.swapaxes(0, 1)), (0, 0))
        self._pygame.event.pump()
        self._pygame.display.flip()
        self._clock.tick(frames_per_second)

    def close(self) -> None:
        if self._pygame is not None:
            self._pygame.display.quit()
            self._pygame = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Window, ()
