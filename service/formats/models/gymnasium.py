"""A model from Gymnasium's `env.unwrapped.P`."""

from collections.abc import Iterator
from typing import Any

import msgspec

from service.formats.json.document import Node
from service.formats.json.typed import fault_of
from service.formats.models.source import Source, Wishes, table_of_columns
from service.formats.models.transitions import Collected, Flag
from service.formats.reading import Reading
from solvers.errors import InvalidModel
from solvers.tables.faults import quoted
from solvers.tables.labels import Label, as_integer

_Outcomes = list[tuple[float, int | float | str, float, Flag]]
_Actions = dict[str, _Outcomes] | list[_Outcomes]
_COLUMNS = ("state", "action", "probability", "next_state", "reward", "terminated")
_SHAPE = "{state: {action: [[probability, next_state, reward, terminated], ...]}}"
_ROWS_AT_ONCE = 2**13


def read_gymnasium(node: Node, wishes: Wishes, reading: Reading) -> Source:
    collected, count = Collected(), 0
    for rows in _runs(node):
        count += len(rows)
        reading.check_rows(count)
        for place, name in enumerate(_COLUMNS):
            collected.add(name, [row[place] for row in rows])
    if not count:
        raise InvalidModel(f"gymnasium has no outcomes. Give {_SHAPE}.")
    return Source(table_of_columns(collected.finish(reading), "reward", wishes))


def _runs(node: Node) -> Iterator[list[tuple[Any, ...]]]:
    if not (node.is_object or node.is_array):
        raise InvalidModel(f"gymnasium must be {_SHAPE}.")
    rows: list[tuple[Any, ...]] = []
    for key, actions in node.members().items() if node.is_object else enumerate(node.items()):
        state = _key_label(key)
        try:
            decoded = actions.decode(_Actions)
        except msgspec.ValidationError:
            fault = fault_of(actions, _Actions)
            raise InvalidModel(f"gymnasium[{quoted(state)}]{fault} Give {_SHAPE}.") from None
        for name, outcomes in decoded.items() if isinstance(decoded, dict) else enumerate(decoded):
            action = _key_label(name)
            rows += [
                (state, action, chance, _next_label(following), reward, terminated)
                for chance, following, reward, terminated in outcomes
            ]
        if len(rows) >= _ROWS_AT_ONCE:
            yield rows
            rows = []
    yield rows


def _key_label(key: Label) -> Label:
    """JSON made text of the environment's integers."""
    number = as_integer(key)
    return key if number is None else number


def _next_label(label: Label | float) -> Label:
    """Some encoders write NumPy's integers as floats."""
    if not isinstance(label, float):
        return label
    if not label.is_integer():
        raise InvalidModel(
            f"gymnasium has the next state {label}, which is no label. Give {_SHAPE}."
        )
    return int(label)
