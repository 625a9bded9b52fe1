"""Checking a finished output against its checksums, and against a given job."""

import os
from pathlib import Path

from fastgabor.batch.formats import format_of
from fastgabor.batch.formats.base import VERSION, Place, Record
from fastgabor.batch.plan import JobPlan
from fastgabor.io.urls import is_url


def place_of(output: str | os.PathLike[str]) -> Place:
    return str(output).rstrip("/") if is_url(output) else Path(output)


def verify(path: str | os.PathLike[str], plan: JobPlan | None = None) -> Record:
    """The record of an output that passes its checksums, and is the plan's if there is one."""
    kind, output = format_of(path), place_of(path)
    if (record := kind.record_of(output)) is None:
        if not kind.obstacle(output) or isinstance(output, str):
            raise FileNotFoundError(f"{output}: there is no finished output of that name")
        raise ValueError(f"{output} is not an output of fastgabor, or its record is damaged")
    if record["version"] > VERSION:
        raise ValueError(f"{output} was made with a later release of fastgabor")
    if plan and (change := mismatch(record, plan)):
        raise ValueError(f"{output} was made with {change}")
    if damage := kind.damage(output, record):
        raise ValueError(f"{output} is damaged: {damage}; its job with --overwrite makes it again")
    return record


def mismatch(record: Record, plan: JobPlan) -> str | None:
    """How a finished output's job differs from the plan, in words that follow "made with"."""
    if change := plan.difference(record):
        return change
    return None if record["state"] == plan.state() else "input files that have since changed"
