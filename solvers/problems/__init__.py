"""The built-in problems: finite examples as data, and simulators."""
