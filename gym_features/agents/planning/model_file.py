"""A learnt model as plain columns, to save or to read, and the way back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gym_features.agents.planning.model import TERMINAL, Model, new_model


def model_columns(model: Model) -> dict[str, np.ndarray]:
    """A row for each pair, and one for each distinct outcome, pair after pair."""
    count = model.tally["pairs"][0]
    pairs, histories = model.pairs[:count], model.histories[:count]
    offsets = _offsets(histories["width"])
    rows = np.repeat(histories["first"], histories["width"]) + offsets
    return {
        "pair_state": pairs["weight"] // model.slots.shape[1],
        "pair_action": pairs["weight"] % model.slots.shape[1],
        "pair_next_state": pairs["next_state"],
        "pair_reward": pairs["reward"],
        "pair_tried_at": histories["tried_at"],
        "pair_varied": histories["varied"],
        "pair_outcomes": histories["width"],
        "outcome_next_state": model.outcomes["next_state"][rows],
        "outcome_reward": model.outcomes["reward"][rows],
        "outcome_count": model.cumulative[rows] - (offsets > 0) * model.cumulative[rows - 1],
    }


def model_from_columns(
    saved: Mapping[str, np.ndarray], states: int, actions: int, now: int
) -> Model:
    """The inverse of `model_columns`. Every number is checked, and every link is made anew."""
    count, total = len(saved["pair_state"]), len(saved["outcome_count"])
    model = new_model(states, actions, count + 1, total + 1)
    pairs, histories = model.pairs[:count], model.histories[:count]
    state = checked_column(saved, "pair_state", count, 0, states - 1)
    action = checked_column(saved, "pair_action", count, 0, actions - 1)
    pairs["weight"] = state * actions + action
    for kind, rows in (("pair", pairs), ("outcome", model.outcomes[:total])):
        limits = TERMINAL, states - 1
        rows["next_state"] = checked_column(saved, f"{kind}_next_state", len(rows), *limits)
        rows["reward"] = checked_column(saved, f"{kind}_reward", len(rows))
    histories["tried_at"] = checked_column(saved, "pair_tried_at", count, 0, now)
    histories["varied"] = varied = checked_column(saved, "pair_varied", count, 0, 1)
    widths = checked_column(saved, "pair_outcomes", count, 0, total)
    counts = checked_column(saved, "outcome_count", total, 1, now)

    model.slots[state, action] = numbers = np.arange(1, count + 1)
    repeated = (model.slots[state, action] != numbers).any()
    if repeated or widths.sum() != total or (varied > widths).any():
        raise ValueError("its model's pairs do not match their outcomes")
    histories["first"] = first = np.cumsum(widths) - widths
    histories["width"] = histories["room"] = widths
    summed = np.cumsum(counts)
    model.cumulative[:total] = summed - (summed - counts)[np.repeat(first, widths)]
    model.tally[0] = count, total, widths.max(initial=0), varied.any()
    _link_entrances(model, model.outcomes[:total], widths)
    return model


def checked_column(columns: Mapping[str, np.ndarray], name: str, length: int, *limits: int) -> Any:
    """`length` finite numbers from a file; given `limits`, whole ones between those two."""
    column = columns[name]
    if column.shape != (length,) or column.dtype.kind not in ("iub" if limits else "f"):
        raise ValueError(f"its {name} has the wrong shape or type")
    column = column.astype(np.int64 if limits else float)
    if not (column.clip(limits[0], limits[1]) == column if limits else np.isfinite(column)).all():
        raise ValueError(f"its {name} is out of range")
    return column


def model_table(model: Model, first_action: int) -> dict[int, dict[int, list[tuple]]]:
    """The pairs that have been tried, in the form of Gymnasium's `P`."""
    columns = model_columns(model)
    outcomes = zip(
        *(columns[f"outcome_{name}"].tolist() for name in ("count", "next_state", "reward")),
        strict=True,
    )
    names = ("state", "action", "next_state", "reward", "outcomes")
    table: dict[int, dict[int, list[tuple]]] = {}
    for state, action, *last, width in zip(
        *(columns[f"pair_{name}"].tolist() for name in names), strict=True
    ):
        if seen := [next(outcomes) for _ in range(width)]:
            expected = seen if model.by_counts else [(1, *last)]
            tries = sum(count for count, _, _ in expected)
            table.setdefault(state, {})[action + first_action] = [
                (count / tries, target, reward, target == TERMINAL)
                for count, target, reward in expected
            ]
    return table


def _offsets(widths: np.ndarray) -> np.ndarray:
    """Each outcome's place within its pair's block."""
    return np.arange(widths.sum()) - np.repeat(np.cumsum(widths) - widths, widths)


def _link_entrances(model: Model, outcomes: np.ndarray, widths: np.ndarray) -> None:
    onward = np.flatnonzero(outcomes["next_state"] != TERMINAL)
    order = onward[np.argsort(outcomes["next_state"][onward], kind="stable")]
    targets = outcomes["next_state"][order]
    leads = np.diff(targets, prepend=TERMINAL) > 0
    owners = np.repeat(np.arange(1, len(widths) + 1), widths)
    for name, links in (("link_pair", owners[order]), ("link_offset", _offsets(widths)[order])):
        model.entrances[name][targets[leads]] = links[leads]
        outcomes[name][order[:-1]] = (links * ~leads)[1:]
