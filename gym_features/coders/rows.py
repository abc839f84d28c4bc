"""The former names of `CheckedLayout`."""

from gym_features.coders.checked_layout import CHUNK, CheckedLayout

__all__ = ["CHUNK", "RowFormat"]


class RowFormat(CheckedLayout):
    rows, row = CheckedLayout.checked, CheckedLayout.checked_one
    width = property(lambda self: self.size)
