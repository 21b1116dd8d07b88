"""What the tests of the exact methods share."""

OPTIMISERS = ["auto", "value-iteration", "policy-iteration", "modified-policy-iteration"]
COLUMNS = ("state", "action", "next_state", "probability", "reward")


def mdp(*rows, gamma=1, **fields):
    """A model from (state, action, next_state, probability, reward) rows. "end" is terminal."""
    ends = ["end"] if any(row[2] == "end" for row in rows) else []
    transitions = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
    return {"gamma": gamma, "transitions": transitions, "terminal_states": ends, **fields}
