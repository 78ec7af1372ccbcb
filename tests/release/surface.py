"""The names, parameters, flags and targets that programs may rely on, as plain data."""

import argparse
import dataclasses
import inspect
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

import ssol

# The docs or stored runs name these.
MODULES = ("ssol.config", "ssol.errors")
OBJECTS = (
    "ssol.model.fitting.Fitting",
    "ssol.ops.flows.repro_flow",
    "ssol.ops.flows.retrain_flow",
    "ssol.ops.serving._load_pyfunc",
    "ssol.tables.demo_path",
)
# Users are handed these, and never build one.
_RETURNED = ("Backtest", "Forecast", "Imputation", "Model")
_SETTINGS_METHODS = [
    f"ssol.config.Settings.{name}" for name in ("batch_size", "scaled", "to_json", "with_smaller_batches")
]


def is_promised(name):
    """Whether a user's page shows this name. The lists that the releases recorded hold internals too."""
    if name.startswith("ssol.config."):
        found = re.fullmatch(r"ssol\.config\.\w*Settings\.(\w+)", name)
        return bool(found) and name not in _SETTINGS_METHODS and found[1] != "changed"
    if name.startswith("ssol.model.fitting.Fitting."):
        return name.endswith(".run")
    if name.startswith(("ssol.Anomalies.", "ssol.Explanation.")):
        return name.endswith(".to_frame")  # the others are those of whichever pandas is installed
    return name not in ("ssol.cli.main.main", "ssol.Model.steps_within") and not name.endswith(" is a dataclass")


def _default(value):
    if dataclasses.is_dataclass(value):
        return type(value).__name__  # its fields' defaults are listed with its class
    return None if value is inspect.Parameter.empty else repr(value)


def _parameters(function):
    given = inspect.signature(function).parameters.values()
    return [[one.name, one.kind.name, _default(one.default)] for one in given]


def _entries(path, thing):
    if not inspect.isclass(thing):
        return {path: _parameters(thing) if callable(thing) else []}
    if issubclass(thing, Exception):
        return {path: []} | {f"{path} is a {base.__name__}": [] for base in thing.__mro__[1:-2]}
    entries = {path: [] if thing.__name__ in _RETURNED else _parameters(thing)}
    if dataclasses.is_dataclass(thing):
        entries |= {f"{path}.{field.name}": [] for field in dataclasses.fields(thing)}
    for name, member in inspect.getmembers(thing):
        if name.startswith("_"):
            continue
        if inspect.isroutine(member) and not isinstance(member, cached_property):
            entries[f"{path}.{name}"] = _parameters(member)
        elif isinstance(member, property | cached_property):
            entries[f"{path}.{name}"] = []
    return entries


def names():
    """Each public name's parameters, as [name, kind, default]."""
    things = {f"ssol.{name}": getattr(ssol, name) for name in ssol.__all__}
    for path in OBJECTS:
        module, _, name = path.rpartition(".")
        things[path] = getattr(import_module(module), name)
    for module in MODULES:
        things |= {f"{module}.{name}": thing for name, thing in vars(import_module(module)).items() if name[0] != "_"}
    ours = {path: thing for path, thing in things.items() if not inspect.ismodule(thing) and _is_ours(path, thing)}
    found = {name: entry for path, thing in ours.items() for name, entry in _entries(path, thing).items()}
    return {name: entry for name, entry in found.items() if is_promised(name)}


def _is_ours(path, thing):
    return path.rpartition(".")[2].isupper() or getattr(thing, "__module__", "").startswith("ssol")


def commands():
    """For each command, its flags, and its positional arguments by their place."""
    from ssol.cli.flags import build_parser

    top = build_parser()
    (below,) = (action for action in top._actions if isinstance(action, argparse._SubParsersAction))
    found = {}
    for command, parser in {"ssol": top, **below.choices}.items():
        places = [action for action in parser._actions if not action.option_strings and action is not below]
        actions = {f"argument {n + 1}": action for n, action in enumerate(places)} | parser._option_string_actions
        for name, action in actions.items():
            found[f"{command} {name}"] = {
                "values": action.nargs,
                "default": repr(action.default),
                "required": action.required,
                "choices": action.choices and list(action.choices),
            }
    return found


def make_targets():
    return re.findall(r"^([a-z][a-z-]*):", (Path(__file__).parents[2] / "Makefile").read_text(), re.MULTILINE)
