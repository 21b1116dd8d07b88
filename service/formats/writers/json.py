"""A result as JSON."""

from typing import Any

import numpy as np
import orjson

from service.results import ActionSets, ByPair, ByState, ChosenActions, Result


def write_json(result: Result) -> bytes:
    def default(node: Any) -> Any:
        if isinstance(node, np.ndarray | np.generic):
            return node.tolist()
        layout = result.layout
        assert layout is not None
        states, values = list(layout.states), node.array.tolist()
        actions, start = layout.actions.values[layout.action].tolist(), layout.pair_start.tolist()
        spans = list(zip(states, start, start[1:], strict=False))
        match node:
            case ByState():
                return dict(zip(states, values, strict=False))
            case ChosenActions():
                return {
                    s: None if k < 0 else actions[k] for s, k in zip(states, values, strict=False)
                }
            case ByPair():
                return {s: dict(zip(actions[a:b], values[a:b], strict=True)) for s, a, b in spans}
            case ActionSets():
                return {s: [actions[k] for k in range(a, b) if values[k]] for s, a, b in spans}

    return orjson.dumps(result.fields, default, orjson.OPT_NON_STR_KEYS)
