"""The pond's true values, by dynamic programming on a fine grid."""

from typing import Any

import numpy as np

from gym_features.checks import flag, number, whole_number
from gym_features.envs.pond import DIRECTIONS, STROKE, Pond

TIME_LIMIT = 500
_SETTLED = 1e-4


def cell_centers(cells: int) -> np.ndarray:
    """The (x, y) in the middle of each cell of a square grid over the pond, indexed by [x, y]."""
    ticks = (np.arange(cells) + 0.5) / cells
    return np.stack(np.meshgrid(ticks, ticks, indexing="ij"), axis=-1)


def pond_values(
    env: Any, gamma: float = 1.0, optimal: bool = False, cells: int = 200
) -> np.ndarray:
    """The expected return of at most 500 steps from each of `cell_centers(cells)`.

    Args:
        optimal: Under the best policy, instead of the uniform one.

    Returns:
        A (cells, cells) array, with NaN where episodes end. Its `nanmean` is the mean return.
    """
    from scipy.ndimage import gaussian_filter

    pond = getattr(env.unwrapped, "dynamics", None)
    if not isinstance(pond, Pond):
        raise TypeError(f"pond_values needs a Pond-v0, not {env}.")
    gamma, cells = number("gamma", gamma, 0, 1), whole_number("cells", cells, 2, 1000)
    combine = np.max if flag("optimal", optimal) else np.mean
    x, y = np.moveaxis(cell_centers(cells), -1, 0)
    rewards, ends = pond.outcome(x, y)
    # A fish aimed past the bank lands on it, so the cells at the bank carry on into a margin.
    margin = int(min(4 * pond.noise, STROKE + abs(pond.current)) * cells) + 1
    aims = (
        np.add((x, y), pond.flow(x, y))[:, None]
        + STROKE * np.transpose(DIRECTIONS)[..., None, None]
    )
    at_aims = _interpolation(aims * cells - 0.5 + margin, cells + 2 * margin)
    values = np.zeros((cells, cells))
    for _ in range(TIME_LIMIT):
        on_landing = np.pad(rewards + gamma * values * ~ends, margin, mode="edge")
        blurred = gaussian_filter(on_landing, pond.noise * cells, mode="nearest")
        previous, values = (
            values,
            combine((at_aims @ blurred.ravel()).reshape(-1, *x.shape), axis=0),
        )
        if abs(values - previous).max() < _SETTLED:
            break
    return np.where(ends, np.nan, values)


def _interpolation(places: np.ndarray, side: int) -> Any:
    """The sparse matrix that reads a flattened square array at `places`, bilinearly."""
    from scipy import sparse

    places = np.clip(places.reshape(2, -1), 0, side - 1 - 1e-9)
    corners = places.astype(int) + np.array([(0, 0), (0, 1), (1, 0), (1, 1)])[..., None]
    weights = (1 - abs(places - corners)).prod(axis=1)
    columns = corners[:, 0] * side + corners[:, 1]
    rows = np.broadcast_to(np.arange(places.shape[1]), columns.shape)
    entries = weights.ravel(), (rows.ravel(), columns.ravel())
    return sparse.csr_array(entries, shape=(places.shape[1], side**2))
