"""Running commands in a sandbox."""

from __future__ import annotations

import asyncio
import functools
import json
import os
import subprocess
from collections.abc import Sequence
from importlib import metadata
from typing import NamedTuple

from . import _native
from .policy import SandboxPolicy

Path = str | os.PathLike[str]


@functools.cache
def _binary() -> str:
    """The `pinfold` program that came in this package's wheel."""
    files = metadata.files("pinfold") or []
    return next((str(file.locate()) for file in files if file.name == "pinfold"), "pinfold")


class ExecutionSandbox:
    """Starts sandboxes in the current directory's workspace. An argument that is given overlays the policy."""

    def __init__(
        self,
        policy: SandboxPolicy | None = None,
        *,
        allow_network: bool | Sequence[str] | None = None,
        allow_fs_read: Sequence[Path] | None = None,
        allow_fs_write: Sequence[Path] | None = None,
        max_runtime_seconds: int | None = None,
        max_memory_mb: int | None = None,
        secrets: Sequence[str] | None = None,
    ) -> None:
        sandbox = {
            "allow_network": allow_network,
            "allow_fs_read": allow_fs_read,
            "allow_fs_write": allow_fs_write,
            "max_runtime_seconds": max_runtime_seconds,
            "max_memory_mb": max_memory_mb,
        }
        self._layers = (policy or SandboxPolicy.load()).overlay({"sandbox": sandbox, "secrets": secrets}).layers

    def run_sync(self, argv: Sequence[Path], input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Runs a program to its end. The status is as for `pinfold run`: 124 on time-out, 125 if Pinfold fails."""
        return subprocess.run(self._command(argv), input=input, capture_output=True, check=False)

    async def run(self, argv: Sequence[Path], input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Like `run_sync`. Cancelling it ends everything in the sandbox."""
        command, pipe = self._command(argv), subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe)
        try:
            stdout, stderr = await process.communicate(input)
        except asyncio.CancelledError:
            process.kill()
            await process.wait()
            raise
        return subprocess.CompletedProcess(command, await process.wait(), stdout, stderr)

    def live(self) -> LiveSandbox:
        """Starts a sandbox that stays up for many calls. Use it in a `with` block."""
        return LiveSandbox(self._layers.live(_binary()))

    def _command(self, argv: Sequence[Path]) -> list[str]:
        if isinstance(argv, str):
            raise TypeError("give the program and its arguments as a list")
        return self._layers.command(_binary(), [os.fspath(word) for word in argv])


class Reply(NamedTuple):
    """A tool's output, or why it failed or was refused, ready to give to a model."""

    text: str
    is_error: bool


class LiveSandbox:
    """A sandbox with the tools of `pinfold mcp serve` in it. Calls from several threads take turns."""

    def __init__(self, live: _native.Live) -> None:
        self._live = live

    def call_sync(self, tool: str, /, **arguments: object) -> Reply:
        """Decides, records and runs one call, such as `call_sync("bash", command="ls")`."""
        return Reply._make(self._live.call(tool, json.dumps(arguments)))

    async def call(self, tool: str, /, **arguments: object) -> Reply:
        return await asyncio.to_thread(self.call_sync, tool, **arguments)

    def close(self) -> None:
        self._live.close()

    def __enter__(self) -> LiveSandbox:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
