"""A model from dense `P` and `R`. Only their entries other than 0 are ever held."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.formats.json.document import Node
from service.formats.models.source import Source, Wishes, no_such_column
from service.formats.reading import Reading
from service.formats.tables.cells import joined
from service.formats.tables.npz import Array
from service.formats.tables.raw import ROWS_IN_A_BATCH
from solvers.arrays import Flags, Floats, Integers
from solvers.errors import InvalidModel
from solvers.tables.faults import Faults
from solvers.tables.labels import Labels, encode
from solvers.tables.table import Table

ACTION_FIRST, STATE_FIRST = "action,state,next", "state,action,next"

_INFINITY_AS_TEXT = re.compile(rb'"(?:\+|(-))?inf(?:inity)?"', re.IGNORECASE)


@dataclass(frozen=True)
class Entries:
    """An array's entries other than 0."""

    name: str
    shape: tuple[int, ...]
    place: Integers  # ascending, in the flattened array
    value: Floats  # NaN stands for JSON's null

    def at(self, places: Integers) -> Floats:
        if math.prod(self.shape) <= 2 * len(places):
            whole = np.zeros(math.prod(self.shape))
            whole[self.place] = self.value
            return whole[places]
        found = self.place.searchsorted(places)
        hit = np.append(self.place, -1)[found] == places
        return np.where(hit, np.append(self.value, 0)[found], 0.0)

    def refuse(self, places: Integers, fault: str) -> None:
        faults = Faults()
        paths = (_path(self.name, np.unravel_index(place, self.shape)) for place in places)
        faults.extend((f"{path} {fault}" for path in paths), len(places))
        faults.raise_if_any()


def read_dense(chances: Entries, rewards: Entries, wishes: Wishes) -> Source:
    for name in set(wishes.further_columns) - {"reward"}:
        raise no_such_column(name, ["reward"])
    action_first = _layout(chances.shape, wishes.layout) == ACTION_FIRST
    states, actions = chances.shape[2], chances.shape[0 if action_first else 1]
    chances.refuse(chances.place[~np.isfinite(chances.value)], "must be a finite number.")
    outer, next_state = np.divmod(chances.place, states)
    state, action = np.divmod(outer, chances.shape[1])[:: -1 if action_first else 1]

    places = {(states,): state, (states, actions): state * actions + action}
    places[chances.shape] = chances.place
    if rewards.shape not in places:
        raise InvalidModel(
            f"R has the shape {rewards.shape}. With {states} states and {actions} actions it must "
            f"be [state], [state][action] or shaped like P: {' or '.join(map(str, places))}."
        )
    reward = rewards.at(places[rewards.shape])
    available = _available(rewards, reward, chances, minimize=wishes.objective == "min")
    if not available.any():
        raise InvalidModel("No action is available in any state. Fill in P.")
    action_labels, action_codes = encode(action[available])
    table = Table(
        Labels(np.arange(states)),
        action_labels,
        state[available].astype(np.uint32),
        action_codes,
        next_state[available].astype(np.uint32),
        chances.value[available],
        reward[available],
        state_reward=rewards.at(np.arange(states)) if len(rewards.shape) == 1 else None,
    )
    return Source(table)


def _layout(shape: tuple[int, ...], given: str | None) -> str:
    if len(shape) != 3 or 0 in shape:
        raise InvalidModel(f"P has the shape {shape}. Give it three axes, none of them empty.")
    fitting = [
        name for name, axis in ((ACTION_FIRST, 1), (STATE_FIRST, 0)) if shape[axis] == shape[2]
    ]
    if not fitting or (given and given not in fitting):
        raise InvalidModel(
            f"P has the shape {shape}, which does not fit the layout "
            f"{given or f'{ACTION_FIRST} or {STATE_FIRST}'}: state and next must be equally long."
        )
    if len(fitting) == 2 and not given and shape[0] > 1:
        raise InvalidModel(
            f'P has the shape {shape}, which fits both layouts. Set layout to "{ACTION_FIRST}" '
            f'(MDPtoolbox) or "{STATE_FIRST}" (QuantEcon).'
        )
    return given or fitting[0]


def _available(rewards: Entries, by_row: Floats, chances: Entries, minimize: bool) -> Flags:
    if len(rewards.shape) == 2:
        mark = np.inf if minimize else -np.inf
        fault = f"is {-mark:+}. An unavailable action is marked by null or {mark:+}."
        rewards.refuse(rewards.place[rewards.value == -mark], fault)
    else:
        fault = "must be a finite number. Only R[state][action] can mark an unavailable action."
        rewards.refuse(rewards.place[np.isinf(rewards.value)], fault)
    if len(rewards.shape) == 1:
        rewards.refuse(rewards.place[np.isnan(rewards.value)], fault)
    if len(rewards.shape) == 3:
        fault = "is null where the probability is not 0. Give the reward."
        rewards.refuse(chances.place[np.isnan(by_row)], fault)
    available: Flags = np.isfinite(by_row)
    return available


def entries_of_array(array: Array, reading: Reading) -> Entries:
    if array.dtype.kind in "US":
        raise InvalidModel(f"The array {array.name} holds text. Save it as numbers.")
    place, value = _other_than_zero(array.blocks(ROWS_IN_A_BATCH), reading)
    if array.fortran_order and len(place) and array.shape:
        place = np.ravel_multi_index(np.unravel_index(place, array.shape, "F"), array.shape)
        order = place.argsort()
        place, value = place[order], value[order]
    entries = Entries(array.name, array.shape, place, value)
    entries.refuse(place[np.isnan(value)], "is NaN. Give a number.")
    return entries


def entries_of_json(name: str, node: Node, reading: Reading) -> Entries:
    nest = _Nest(name)
    place, value = _other_than_zero(nest.blocks(node, ()), reading)
    return Entries(name, nest.shape, place, value)


def _other_than_zero(blocks: Iterable[NDArray[Any]], reading: Reading) -> tuple[Integers, Floats]:
    places, values = [np.empty(0, np.int64)], [np.empty(0)]
    offset = count = 0
    for block in blocks:
        found = (block != 0).nonzero()[0]
        count += len(found)
        reading.check_rows(count)
        places.append(found + offset)
        with np.errstate(over="ignore", invalid="ignore"):
            values.append(block[found].astype(np.float64))
        offset += len(block)
    return joined(places), joined(values)


class _Nest:
    """Nested lists of numbers, whose shape is learned from the first of each depth."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lengths: dict[int, int | None] = {}  # by depth; None for the numbers

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(length for _, length in sorted(self._lengths.items()) if length is not None)

    def blocks(self, node: Node, path: tuple[int, ...]) -> Iterator[Floats]:
        if not node.is_array:
            raise InvalidModel(f"{_path(self._name, path)} must be a list.")
        count = 0
        for piece in node.pieces():
            if isinstance(piece, tuple):
                yield from self.blocks(piece[1], (*path, count))
                count += 1
            elif items := self._items(piece):
                yield self._block(items, path, count)
                count += len(items)
        self._expect(path, count)

    def _items(self, piece: Node) -> list[Any]:
        text = bytes(piece.text)
        if b'"' in text:
            text = _INFINITY_AS_TEXT.sub(rb"\g<1>1e999", text)
        # NumPy would take text, true and false for numbers.
        if any(sign in text for sign in (b'"', b"{", b"t", b"f")):
            raise InvalidModel(f"{self._name} may hold only lists of numbers. Remove any text.")
        items: list[Any] = Node(text, piece.start).value()
        return items

    def _block(self, items: list[Any], path: tuple[int, ...], first: int) -> Floats:
        try:
            block = np.array(items, np.float64)
        except (ValueError, OverflowError):
            for index, item in enumerate(items, first):
                self._walk(item, (*path, index))
            raise InvalidModel(f"{self._name} holds a number that is too large.") from None
        for depth, length in enumerate((*block.shape[1:], None)):
            self._expect((*path, first, *[0] * depth), length)
        return block.ravel()

    def _walk(self, item: Any, path: tuple[int, ...]) -> None:
        self._expect(path, len(item) if isinstance(item, list) else None)
        for index, inner in enumerate(item if isinstance(item, list) else ()):
            self._walk(inner, (*path, index))

    def _expect(self, path: tuple[int, ...], length: int | None) -> None:
        expected = self._lengths.setdefault(len(path), length)
        if length != expected:
            found, first = (
                "a number" if n is None else f"a list of {n}" for n in (length, expected)
            )
            raise InvalidModel(
                f"{self._name} is ragged: {_path(self._name, path)} is {found}, and "
                f"{_path(self._name, [0] * len(path))} is {first}. Make them alike."
            )


def _path(name: str, indices: Iterable[Any]) -> str:
    return name + "".join(f"[{index}]" for index in indices)
