"""The queue of prioritized sweeping: a binary heap in which any pair's priority can change."""

from typing import NamedTuple

import numpy as np

from gym_features.jit import compiled, kernel, records


@kernel
def _precedes(priority: float, number: int, other_priority: float, other_number: int) -> bool:
    """Ties go to the older pair, so the order of leaving does not depend on that of arriving."""
    return priority > other_priority or (priority == other_priority and number < other_number)


@compiled
class ErrorQueue(NamedTuple):
    """Each pair's TD error. Those that wait for an update leave by its size, largest first."""

    size: np.ndarray  # one number
    entries: np.ndarray  # for each pair: its error, and its place in the heap or 0
    heap: np.ndarray  # from place 1 on: priority and pair number

    def top_priority(self) -> float:
        return self.heap[1].priority if self.size[0] else 0.0

    def set_error(self, number: int, error: float, threshold: float) -> None:
        """Note a pair's error. The pair joins the queue if that is over `threshold`."""
        entry = self.entries[number]
        entry.error = error
        if entry.place:
            self.settle(entry.place, abs(error), number)
        elif abs(error) > threshold:
            self.size[0] += 1
            self.settle(self.size[0], abs(error), number)

    def pop(self) -> int:
        number, last = self.heap[1].number, self.heap[self.size[0]]
        self.size[0] -= 1
        self.settle(1, last.priority, last.number)
        self.entries[number].place = 0
        return number

    def settle(self, place: int, priority: float, number: int) -> None:
        """Move a pair up or down from `place` to where it belongs."""
        heap, size = self.heap, self.size[0]
        while place > 1:
            parent = heap[place >> 1]
            if not _precedes(priority, number, parent.priority, parent.number):
                break
            self.put(place, parent.priority, parent.number)
            place >>= 1
        while 2 * place <= size:
            left, right = heap[2 * place], heap[min(2 * place + 1, size)]
            lower = 2 * place + _precedes(right.priority, right.number, left.priority, left.number)
            child = heap[lower]
            if not _precedes(child.priority, child.number, priority, number):
                break
            self.put(place, child.priority, child.number)
            place = lower
        self.put(place, priority, number)

    def put(self, place: int, priority: float, number: int) -> None:
        self.heap[place].priority, self.heap[place].number = priority, number
        self.entries[number].place = place


def new_queue(capacity: int, errors: np.ndarray, waiting: np.ndarray) -> ErrorQueue:
    """A queue for `capacity` pairs, of which the first have these errors, and some are waiting."""
    numbers = np.flatnonzero(waiting)
    numbers = numbers[np.argsort(-abs(errors[numbers]), kind="stable")]  # sorted, so a heap
    places = np.arange(1, len(numbers) + 1)
    entries = records(capacity, error=float, place=int)
    heap = records(capacity + 1, priority=float, number=int)
    entries["error"][: len(errors)], entries["place"][numbers] = errors, places
    heap["priority"][places], heap["number"][places] = abs(errors[numbers]), numbers
    return ErrorQueue(np.array([len(numbers)]), entries, heap)
