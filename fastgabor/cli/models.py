"""Saved models, as the commands open them."""

from typing import Any

import fastgabor
from fastgabor.cli.arguments import Arguments

UNKNOWN = "unknown"  # The commands' label for an unfamiliar image.


def load_recognizer(path: str) -> Any:
    """The trained recogniser in a file."""
    from fastgabor.recognizers.base import check_trained

    return check_trained(fastgabor.load(path), path)


def load_fitted(arguments: Arguments, kind: type[Any], learnt: str) -> Any:
    """The `kind` of model in --model, with the attribute `learnt`. It may supply --channel-axis."""
    model: Any = fastgabor.load(arguments.model)
    if type(model) is not kind or not hasattr(model, learnt):
        raise ValueError(f"{arguments.model}: is no fitted {kind.__name__}; --save makes one")
    if arguments.channel_axis is None:
        arguments.channel_axis = model.channel_axis
    return model
