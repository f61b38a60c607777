"""Reading the steps out of a job file."""

import functools
import inspect
import runpy
from typing import Any

from aiomr.api.dataset import Dataset
from aiomr.plan.aggregates import Aggregate
from aiomr.protocol.errors import UsageError
from aiomr.runner.faults import TaskFailure, fault_of

STEPS = ("mapper", "combiner", "reducer")
_NEAR_MISSES = {
    "mapper": ("map", "map_fn", "map_func", "mapfn", "map_function"),
    "combiner": ("combine", "combine_fn", "combine_func", "combinefn"),
    "reducer": ("reduce", "reduce_fn", "reduce_func", "reducefn", "reduce_function"),
    "pipeline": (),
}


def apply_job_file(path: str, args: dict[str, Any], records: Dataset) -> tuple[Dataset, str]:
    """What the file's steps make of the records, and which steps those are."""
    try:
        # It is not left in sys.modules, so its functions and classes travel as those of a script do.
        names = runpy.run_path(path, run_name="__job__")
    except (ModuleNotFoundError, UsageError):
        raise
    except (Exception, SystemExit) as error:
        raise TaskFailure(fault_of(f"{path} could not be loaded", error, {}), final=True) from None
    _refuse_near_misses(path, names)
    found = [step for step in STEPS if names.get(step) is not None]
    if "pipeline" in names:
        if found:
            raise UsageError(f"{path} defines both pipeline and {found[0]}: keep one, or rename {found[0]}")
        return _piped(path, names["pipeline"], args, records), f"{path}: pipeline"
    if "mapper" not in found:
        raise UsageError(f"{path} must define mapper(key, value) or pipeline(records)")
    if "combiner" in found and "reducer" not in found:
        raise UsageError(f"{path} defines a combiner but no reducer")
    steps = _with_args(path, {step: names[step] for step in found}, args)
    records = records.map(steps["mapper"])
    if "reducer" in steps:
        records = records.reduce(steps["reducer"], combine=steps.get("combiner"))
    return records, f"{path}: {', '.join(found)}"


def _piped(path: str, pipeline: Any, args: dict[str, Any], records: Dataset) -> Dataset:
    try:
        signature = inspect.signature(pipeline)
        signature.bind(records, **args)
    except TypeError as error:
        raise UsageError(
            f"{path}: pipeline takes the input, then what --arg NAME=VALUE gives: {error}"
        ) from None
    result = pipeline(records, **args)
    if not isinstance(result, Dataset):
        raise UsageError(f"{path}: pipeline must return a Dataset, not {result!r:.100}")
    return result


def _with_args(path: str, steps: dict[str, Any], args: dict[str, Any]) -> dict[str, Any]:
    """Each function gets the arguments that it names."""
    unused = set(args)
    for step, function in steps.items():
        if args and callable(function):
            parameters = list(inspect.signature(function).parameters.values())[2:]
            takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
            wanted = {name for name in args if takes_any or name in (each.name for each in parameters)}
            steps[step] = functools.partial(function, **{name: args[name] for name in wanted})
            unused -= wanted
    if unused:
        raise UsageError(f"{path} has no step that takes the argument {min(unused)!r}")
    return steps


def _refuse_near_misses(path: str, names: dict[str, Any]) -> None:
    """A misspelt reducer would otherwise be left out without a word."""
    import difflib

    own = [
        name
        for name, value in names.items()
        if isinstance(value, Aggregate)
        or (callable(value) and getattr(value, "__module__", None) == "__job__")
    ]
    for step, aliases in _NEAR_MISSES.items():
        if step in names or ("pipeline" in names and step != "pipeline"):
            continue
        for name in own:
            if name.lower() in aliases or difflib.get_close_matches(name.lower(), [step], cutoff=0.82):
                raise UsageError(f"{path} defines {name}, which is no step: name it {step}")
