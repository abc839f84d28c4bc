"""Smooth drawing in an environment's own coordinates, for `CompiledEnv.picture`."""

import copy
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Point = tuple[float, float]
Color = str | tuple[int, ...]
# Pillow does not smooth edges, so we draw larger and shrink.
_OVERSAMPLING = 2
_font = functools.lru_cache(maxsize=32)(ImageFont.load_default)


class Canvas:
    """A picture of `size` pixels (width, height) whose corners are the given points of the world.

    Colours are names, "#rrggbb", "#rrggbbaa" or tuples. Line widths and text sizes are in pixels.
    """

    def __init__(
        self, size: tuple[int, int], bottom_left: Point, top_right: Point, background: Color
    ) -> None:
        pixels = np.array(size) * _OVERSAMPLING
        self._image = Image.new("RGB", tuple(pixels.tolist()), background)
        self._draw = ImageDraw.Draw(self._image, "RGBA")
        self._origin = np.array([bottom_left[0], top_right[1]])
        self._scale = pixels / (np.array([top_right[0], bottom_left[1]]) - self._origin)

    def copy(self) -> "Canvas":
        """Another canvas with the same picture, so that scenery need be drawn only once."""
        twin = copy.copy(self)
        twin._image = self._image.copy()
        twin._draw = ImageDraw.Draw(twin._image, "RGBA")
        return twin

    def fill(self, colors: np.ndarray) -> None:
        """Cover the picture with a grid of uint8 colours, of shape (rows, columns, 3)."""
        grid = Image.fromarray(colors)
        self._image.paste(grid.resize(self._image.size, Image.Resampling.NEAREST))

    def polygon(self, corners: Iterable[Point], color: Color) -> None:
        self._draw.polygon(self._pixels(corners), fill=color)

    def rectangle(self, corner: Point, opposite: Point, color: Color) -> None:
        self._draw.rectangle(self._box(corner, opposite), fill=color)

    def ellipse(self, center: Point, radius: float | Point, color: Color) -> None:
        corners: Any = np.subtract(center, radius), np.add(center, radius)
        self._draw.ellipse(self._box(*corners), fill=color)

    def line(self, points: Iterable[Point], color: Color, width: float = 1) -> None:
        self._draw.line(self._pixels(points), color, round(width * _OVERSAMPLING), joint="curve")

    def text(self, center: Point, text: str, color: Color, size: float = 14) -> None:
        font = _font(size * _OVERSAMPLING)
        self._draw.text(self._pixels([center])[0], text, color, font, anchor="mm")

    def array(self) -> np.ndarray:
        """The picture, of shape (height, width, 3)."""
        return np.array(self._image.reduce(_OVERSAMPLING))

    def _pixels(self, points: Iterable[Point]) -> list[Point]:
        return [(x, y) for x, y in ((np.array(list(points)) - self._origin) * self._scale).tolist()]

    def _box(self, corner: Point, opposite: Point) -> list[float]:
        return np.sort(self._pixels([corner, opposite]), axis=0).ravel().tolist()
