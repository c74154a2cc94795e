"""What the public modules share."""

from __future__ import annotations

import asyncio
import functools
import os
from importlib import metadata
from typing import TypeVar

from . import _native

Outcome = TypeVar("Outcome")


@functools.cache
def binary() -> str:
    """The `pinfold` program that came in this package's wheel."""
    files = metadata.files("pinfold") or []
    return next((os.path.realpath(str(file.locate())) for file in files if file.name == "pinfold"), "pinfold")


def finish(job: _native.Job[Outcome]) -> Outcome:
    """Waits for a job, which Ctrl-C gives up."""
    try:
        while (outcome := job.wait()) is None:
            pass
        return outcome
    finally:
        job.give_up()


async def finish_async(job: _native.Job[Outcome]) -> Outcome:
    """Waits for a job, which a cancellation gives up. No job keeps a thread from the others for long."""
    try:
        while (outcome := await asyncio.to_thread(job.wait)) is None:
            pass
        return outcome
    finally:
        job.give_up()
