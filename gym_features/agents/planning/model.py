"""A learnt table model: what each state and action that has been tried has led to."""

from typing import NamedTuple

import numpy as np

from gym_features.envs.compiled.table import draw
from gym_features.jit import Record, compiled, enlarged, records
from gym_features.jit.randomness import uniform

# The next state of an outcome that ends the episode.
TERMINAL = -1


@compiled
class Model(NamedTuple):
    """Keeps both each pair's last outcome and the counts of all. `by_counts` says which is read.

    Pairs are numbered as they are met. Numbers in `slots` and in links have 1 added, so that
    zeroed memory means "none", and is not touched until its state is visited.
    """

    by_counts: bool
    tally: np.ndarray  # one record of totals
    slots: np.ndarray  # the pair for each state and action
    pairs: np.ndarray  # all that most planning reads: the weight's index, and the last outcome
    histories: np.ndarray  # when a pair was tried, and the block that holds its distinct outcomes
    outcomes: np.ndarray  # next state, mean reward, and a link to another way into that state
    cumulative: np.ndarray  # each outcome's count, summed within its block
    entrances: np.ndarray  # for each state, the first of those links

    def pair_for(self, state: int, action: int) -> int:
        """The pair's number. Until it has been tried, it stays put for no reward."""
        if self.slots[state, action] == 0:
            tally = self.tally[0]
            pair = self.pairs[tally.pairs]
            pair.weight, pair.next_state = state * self.slots.shape[1] + action, state
            tally.pairs += 1
            self.slots[state, action] = tally.pairs
        return self.slots[state, action] - 1

    def record(self, number: int, reward: float, next_state: int, now: int) -> None:
        """Take in what a pair has just led to. The first step of all has `now` 1."""
        pair, history, tally = self.pairs[number], self.histories[number], self.tally[0]
        if history.width and (pair.next_state != next_state or pair.reward != reward):
            history.varied = tally.varied = True
        pair.next_state, pair.reward, history.tried_at = next_state, reward, now
        offset = 0
        while offset < history.width and self.outcome(history, offset).next_state != next_state:
            offset += 1
        if offset == history.width:
            self.add_outcome(number, next_state)
        for later in range(history.first + offset, history.first + history.width):
            self.cumulative[later] += 1
        outcome = self.outcome(history, offset)
        outcome.reward += (reward - outcome.reward) / self.times_seen(history, offset)

    def add_outcome(self, number: int, next_state: int) -> None:
        history, tally = self.histories[number], self.tally[0]
        if history.width == history.room:  # move to a block twice as large
            for offset in range(history.width):
                self.outcomes[tally.outcomes + offset] = self.outcomes[history.first + offset]
                self.cumulative[tally.outcomes + offset] = self.cumulative[history.first + offset]
            history.first, history.room = tally.outcomes, max(2 * history.room, 1)
            tally.outcomes += history.room
        outcome = self.outcome(history, history.width)
        outcome.next_state = next_state
        self.cumulative[history.first + history.width] = self.tries(history)
        if next_state != TERMINAL:
            entrance = self.entrances[next_state]
            outcome.link_pair, outcome.link_offset = entrance.link_pair, entrance.link_offset
            entrance.link_pair, entrance.link_offset = number + 1, history.width
        history.width += 1
        tally.widest = max(tally.widest, history.width)

    def outcome(self, history: Record, offset: int) -> Record:
        return self.outcomes[history.first + offset]

    def tries(self, history: Record) -> int:
        return self.cumulative[history.first + history.width - 1] if history.width else 0

    def times_seen(self, history: Record, offset: int) -> int:
        index = history.first + offset
        return self.cumulative[index] - (self.cumulative[index - 1] if offset else 0)

    def is_random(self, number: int) -> bool:
        """Whether the model expects anything but the pair's last outcome."""
        return self.by_counts and self.histories[number].varied

    def sample(self, number: int, stream: np.ndarray) -> tuple[float, int]:
        """A reward and a next state."""
        if not self.is_random(number):
            return self.pairs[number].reward, self.pairs[number].next_state
        history = self.histories[number]
        chance = int(uniform(stream) * self.tries(history))
        index = draw(self.cumulative, history.first, history.first + history.width, chance)
        return self.outcomes[index].reward, self.outcomes[index].next_state

    def probability(self, number: int, offset: int) -> float:
        """The chance of one of the pair's outcomes."""
        history = self.histories[number]
        if self.is_random(number):
            return self.times_seen(history, offset) / self.tries(history)
        return 1.0 * (self.outcome(history, offset).next_state == self.pairs[number].next_state)

    def room_needed(self, steps: int) -> tuple[int, int]:
        """The most pairs and outcomes that can be in use after so many more steps."""
        tally = self.tally[0]
        pairs = min(tally["pairs"] + steps * self.slots.shape[1], self.slots.size)
        return pairs, tally["outcomes"] + 4 * steps * (tally["widest"] + 1)

    def has_room(self, steps: int) -> bool:
        pairs, outcomes = self.room_needed(steps)
        return pairs <= len(self.pairs) and outcomes <= len(self.outcomes)


def new_model(states: int, actions: int, pairs: int = 256, outcomes: int = 512) -> Model:
    link = {"link_pair": np.int32, "link_offset": np.int32}
    return Model(
        True,
        records(1, pairs=int, outcomes=int, widest=int, varied=bool),
        np.zeros((states, actions), np.int32),
        records(pairs, weight=np.uint32, next_state=np.int32, reward=float),
        records(pairs, tried_at=int, first=int, width=np.int32, room=np.int32, varied=bool),
        records(outcomes, reward=float, next_state=np.int32, **link),
        np.zeros(outcomes, np.int64),
        records(states, **link),
    )


def with_room(model: Model, steps: int) -> Model:
    """`model`, or a larger one if it cannot take so many more steps."""
    pairs, outcomes = model.room_needed(steps)
    needs = {"pairs": pairs, "histories": pairs, "outcomes": outcomes, "cumulative": outcomes}
    short = {name: need for name, need in needs.items() if need > len(getattr(model, name))}
    larger: dict = {name: enlarged(getattr(model, name), 2 * need) for name, need in short.items()}
    return model._replace(**larger)
