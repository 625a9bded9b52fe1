"""Between a model and a tree of JSON values that points to arrays."""

import dataclasses
import inspect
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from artmap_nb.validation import require
from fastgabor.features.base import Features
from fastgabor.filters.bank import GaborBank
from fastgabor.storage import checks, registry
from fastgabor.storage.upgrade import upgraded

ARRAY_KINDS = "biufcU"

# Only such names are set from a file, so that it can replace no method and no private cache.
_FITTED = re.compile(r"[a-z][a-z0-9_]*_")
_TWISTER_WORDS = 624
_OUTPUTS = ("default", "pandas", "polars")  # Of scikit-learn's `set_output`.


class UnknownPartError(ValueError):
    """A file names a class or a parameter that this release does not have."""


def encode(value: object, put: Callable[[np.ndarray], str]) -> Any:
    """A JSON value. `put` takes each array and gives its name."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item, put) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [encode(item, put) for item in value]}
    if isinstance(value, dict):
        return {"dict": [encode(list(pair), put) for pair in value.items()]}
    if isinstance(value, np.random.RandomState):
        _, words, place, *gauss = value.get_state()
        return {"random": encode([words, place, *gauss], put)}
    if hasattr(value, "__array__"):
        return _encode_array(np.asarray(value), put)
    name, parameters, state = _parts(value)
    tree = {
        "class": name,
        "parameters": {key: encode(item, put) for key, item in parameters.items()},
        "state": {key: encode(item, put) for key, item in sorted(state.items())},
    }
    if output := getattr(value, "_sklearn_output_config", {}).get("transform"):
        tree["output"] = output
    return tree


def decode(tree: Any, take: Callable[[str], np.ndarray]) -> Any:
    """The value of which `encode` made `tree`, with each object in it checked."""
    match tree:
        case list():
            return [decode(item, take) for item in tree]
        case {"class": str(name), "parameters": dict(parameters), "state": dict(state)}:
            parameters = {key: decode(item, take) for key, item in parameters.items()}
            built = _build(name, parameters, {key: decode(state[key], take) for key in state})
            if "output" in tree:
                require(tree["output"] in _OUTPUTS, f"{name} has an unknown kind of output")
                built.set_output(transform=tree["output"])
            return built
        case {"array": str(name)}:
            return take(name)
        case {"strings": str(name)}:
            return take(name).astype(object)
        case {"tuple": list(items)}:
            return tuple(decode(items, take))
        case {"dict": list(pairs)}:
            return dict(decode(pairs, take))
        case {"float": str(text)}:
            return float(text)
        case {"random": list(parts)}:
            return _random_state(*decode(parts, take))
    require(not isinstance(tree, dict), "a value is of no known type")
    return tree


def _encode_array(array: np.ndarray, put: Callable[[np.ndarray], str]) -> dict[str, str]:
    if array.dtype == object and all(isinstance(item, str) for item in array.flat):
        return {"strings": put(array.astype(str))}
    if array.dtype.kind not in ARRAY_KINDS:
        raise TypeError(f"cannot save an array of dtype {array.dtype}")
    return {"array": put(array)}


def _parts(value: Any) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """An object's name in the format, its parameters and its fitted state."""
    if (name := registry.name_of_class(type(value))) is None:
        raise TypeError(
            f"cannot save a {type(value).__name__}: a model file holds fastgabor's own classes and "
            f"scikit-learn's {', '.join(registry.SCIKIT_LEARN)}. For others, use pickle"
        )
    if isinstance(value, GaborBank):
        return name, {}, value.__getstate__()
    if isinstance(value, Features):
        return name, {key.name: getattr(value, key.name) for key in dataclasses.fields(value)}, {}
    parameters = value.get_params(deep=False)
    if name in registry.SCIKIT_LEARN:  # Whose later releases may drop a parameter.
        usual = inspect.signature(type(value)).parameters
        parameters = {
            key: item
            for key, item in parameters.items()
            if key != "memory" and repr(item) != repr(usual[key].default)
        }
    state = {key: item for key, item in value.__getstate__().items() if _FITTED.fullmatch(key)}
    return name, parameters, state


def _build(name: str, parameters: dict[str, Any], state: dict[str, Any]) -> Any:
    if (kind := registry.class_named(name)) is None:
        raise UnknownPartError(f"the class {name!r}")
    if kind is GaborBank:
        checks.check_bank_state(state)
        bank = GaborBank.__new__(GaborBank)
        bank.__setstate__(state)
        return bank
    for key in parameters.keys() - inspect.signature(kind).parameters.keys():
        raise UnknownPartError(f"the parameter {key!r} of {name}")
    built = kind(**parameters)
    if name == "Pipeline":
        checks.check_pipeline(built)
    if state:
        require(all(map(_FITTED.fullmatch, state)), f"{name} has state that is not fitted state")
        built.__dict__ = upgraded(name, vars(built) | state)
        checks.check_fitted(name, built)
    return built


def _random_state(words: np.ndarray, place: int, *gauss: float) -> np.random.RandomState:
    fits = words.shape == (_TWISTER_WORDS,) and 0 <= place <= _TWISTER_WORDS
    require(fits, "a random state is invalid")
    generator = np.random.RandomState(0)
    generator.set_state(("MT19937", words, place, *gauss))  # type: ignore[arg-type]
    return generator
