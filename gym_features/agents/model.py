"""A learnt table model: what each state and action that has been tried has led to."""

from typing import NamedTuple

import numpy as np

from gym_features.envs.table import draw
from gym_features.jit import Record, compiled, enlarged, records
from gym_features.randomness import uniform

# The next state of an outcome that ends the episode.
TERMINAL = -1


@compiled
class Model(NamedTuple):
    """Keeps both each pair's last outcome and the counts of all. `by_counts` says which is read.

    Pairs are numbered as they are met. Numbers in `slots` and in links have 1 added, so that
    zeroed memory means "none" and is not touched until its state is visited.
    """

    by_counts: bool
    tally: np.ndarray  # one record: the pairs and outcomes in use, and the widest block
    slots: np.ndarray  # the pair for each state and action
    pairs: np.ndarray  # state, action, last outcome, its time, and whether outcomes have varied
    blocks: np.ndarray  # where each pair's distinct outcomes lie
    outcomes: np.ndarray  # next state, mean reward, and a link to another way into that state
    cumulative: np.ndarray  # each outcome's count, summed within its block
    entrances: np.ndarray  # for each state, the first of those links

    def pair_for(self, state: int, action: int) -> int:
        """The pair's number. Until it has been tried, it stays put for no reward."""
        if self.slots[state, action] == 0:
            pair = self.pairs[self.tally[0].pairs]
            pair.state, pair.action, pair.next_state = state, action, state
            self.tally[0].pairs += 1
            self.slots[state, action] = self.tally[0].pairs
        return self.slots[state, action] - 1

    def record(self, number: int, reward: float, next_state: int, now: int) -> None:
        """Take in what a pair has just led to. The first step of all has `now` 1."""
        pair, block = self.pairs[number], self.blocks[number]
        pair.varied |= block.width > 0 and (pair.next_state != next_state or pair.reward != reward)
        pair.next_state, pair.reward, pair.tried_at = next_state, reward, now
        offset = 0
        while offset < block.width and self.outcomes[block.first + offset].next_state != next_state:
            offset += 1
        if offset == block.width:
            self.add_outcome(number, next_state)
        for later in range(block.first + offset, block.first + block.width):
            self.cumulative[later] += 1
        outcome = self.outcomes[block.first + offset]
        outcome.reward += (reward - outcome.reward) / self.times_seen(block, offset)

    def add_outcome(self, number: int, next_state: int) -> None:
        block, tally = self.blocks[number], self.tally[0]
        if block.width == block.room:  # move to a block twice as large
            for offset in range(block.width):
                self.outcomes[tally.outcomes + offset] = self.outcomes[block.first + offset]
                self.cumulative[tally.outcomes + offset] = self.cumulative[block.first + offset]
            block.first, block.room = tally.outcomes, max(2 * block.room, 1)
            tally.outcomes += block.room
        outcome = self.outcomes[block.first + block.width]
        outcome.next_state = next_state
        self.cumulative[block.first + block.width] = self.tries(block)
        if next_state != TERMINAL:
            entrance = self.entrances[next_state]
            outcome.link_pair, outcome.link_offset = entrance.link_pair, entrance.link_offset
            entrance.link_pair, entrance.link_offset = number + 1, block.width
        block.width += 1
        tally.widest = max(tally.widest, block.width)

    def tries(self, block: Record) -> int:
        return self.cumulative[block.first + block.width - 1] if block.width else 0

    def times_seen(self, block: Record, offset: int) -> int:
        index = block.first + offset
        return self.cumulative[index] - (self.cumulative[index - 1] if offset else 0)

    def is_random(self, pair: Record) -> bool:
        """Whether the model expects anything but the pair's last outcome."""
        return self.by_counts and pair.varied

    def sample(self, number: np.uint64, stream: np.ndarray) -> tuple[float, int]:
        """A reward and a next state."""
        pair = self.pairs[number]
        if not self.is_random(pair):
            return pair.reward, pair.next_state
        block = self.blocks[number]
        chance = uniform(stream) * self.tries(block)
        outcome = self.outcomes[
            draw(self.cumulative, block.first, block.first + block.width, chance)
        ]
        return outcome.reward, outcome.next_state

    def probability(self, number: int, offset: int) -> float:
        """The chance of one of the pair's outcomes."""
        pair, block = self.pairs[number], self.blocks[number]
        if self.is_random(pair):
            return self.times_seen(block, offset) / self.tries(block)
        return 1.0 if self.outcomes[block.first + offset].next_state == pair.next_state else 0.0

    def room_needed(self, steps: int) -> tuple[int, int]:
        """The most pairs and outcomes that can be in use after so many more steps."""
        tally = self.tally[0]
        pairs = min(tally["pairs"] + steps * self.slots.shape[1], self.slots.size)
        return pairs, tally["outcomes"] + 4 * steps * (tally["widest"] + 1)

    def has_room(self, steps: int) -> bool:
        pairs, outcomes = self.room_needed(steps)
        return pairs <= len(self.pairs) and outcomes <= len(self.outcomes)


def new_model(states: int, actions: int, pairs: int = 256, outcomes: int = 512) -> Model:
    index, link = np.int32, {"link_pair": np.int32, "link_offset": np.int32}
    return Model(
        True,
        records(1, pairs=int, outcomes=int, widest=int),
        np.zeros((states, actions), index),
        records(
            pairs,
            **{"state": np.uint32, "action": np.uint32, "next_state": index, "varied": bool},
            **{"reward": float, "tried_at": int},
        ),
        records(pairs, first=int, width=index, room=index),
        records(outcomes, reward=float, next_state=index, **link),
        np.zeros(outcomes, np.int64),
        records(states, **link),
    )


def with_room(model: Model, steps: int) -> Model:
    """`model`, or a larger one if it cannot take so many more steps."""
    pairs, outcomes = model.room_needed(steps)
    needs = {"pairs": pairs, "blocks": pairs, "outcomes": outcomes, "cumulative": outcomes}
    short = {name: need for name, need in needs.items() if need > len(getattr(model, name))}
    larger: dict = {name: enlarged(getattr(model, name), 2 * need) for name, need in short.items()}
    return model._replace(**larger)
