"""Compile every kernel before a request needs it."""

import importlib
import pkgutil

import solvers
from solvers.compiled import KERNELS


def warm_kernels() -> None:
    for module in pkgutil.walk_packages(solvers.__path__, "solvers."):
        importlib.import_module(module.name)
    for kernel in KERNELS:
        kernel.compile()
