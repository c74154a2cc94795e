"""Running commands in a sandbox."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import subprocess
import sys
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from . import _native
from ._support import binary, finish, finish_async
from .policy import SandboxPolicy

Path = str | os.PathLike[str]


class ExecutionSandbox:
    """Starts sandboxes in the workspace of `cwd`, or of the current directory. The other arguments overlay the policy.

    This program's own Python environment is read-only inside, wherever it is.
    """

    def __init__(
        self,
        policy: SandboxPolicy | None = None,
        *,
        cwd: Path | None = None,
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
        layers = (policy or SandboxPolicy.load()).overlay({"sandbox": sandbox, "secrets": secrets}).layers
        own_code = [sys.prefix, os.path.dirname(os.path.dirname(__file__))]
        self._cwd = None if cwd is None else os.path.realpath(cwd, strict=True)
        self._sandbox = _native.Sandbox(layers, binary(), own_code, self._cwd)
        for notice in self._sandbox.notices():
            warnings.warn(notice, stacklevel=2)

    def run_sync(self, argv: Sequence[Path], input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Runs a program to its end. The status is as for `pinfold run`: 124 on time-out, 125 if Pinfold fails."""
        command, env = self._command(argv)
        done = subprocess.run(command, cwd=self._cwd, env=env, input=input, capture_output=True, check=False)
        return subprocess.CompletedProcess(argv, done.returncode, done.stdout, done.stderr)

    async def run(self, argv: Sequence[Path], input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Like `run_sync`. Cancelling it ends everything in the sandbox."""
        command, env = self._command(argv)
        pipe = subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*command, cwd=self._cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe)
        try:
            stdout, stderr = await process.communicate(input)
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
            raise
        return subprocess.CompletedProcess(argv, await process.wait(), stdout, stderr)

    def live(self) -> LiveSandbox:
        """Starts a sandbox that stays up for many calls. Use it in a `with` or `async with` block."""
        return LiveSandbox(self._sandbox.live())

    def _command(self, argv: Sequence[Path]) -> tuple[list[str], dict[str, str]]:
        if isinstance(argv, str) or not argv:
            raise TypeError("give the program and its arguments as a list")
        command, variables = self._sandbox.command([os.fspath(word) for word in argv])
        return command, os.environ | dict(variables)


class Reply(NamedTuple):
    """A tool's output, or why it failed or was refused, ready to give to a model."""

    text: str
    is_error: bool


class LiveSandbox:
    """A sandbox with the tools of `pinfold mcp serve` in it. Calls from threads and tasks run side by side."""

    def __init__(self, live: _native.Live) -> None:
        self._live = live

    def call_sync(self, tool: str, /, **arguments: object) -> Reply:
        """Decides, records and runs one call, such as `call_sync("bash", command="ls")`."""
        return Reply._make(finish(self._start(tool, arguments)))

    async def call(self, tool: str, /, **arguments: object) -> Reply:
        """Like `call_sync`. Cancelling it ends every process that it started."""
        return Reply._make(await finish_async(self._start(tool, arguments)))

    def _start(self, tool: str, arguments: dict[str, object]) -> _native.Job[tuple[str, bool]]:
        return self._live.call(tool, json.dumps(arguments, default=os.fspath))

    def close(self) -> None:
        """Ends the run, with the calls that are under way."""
        self._live.close()

    def __enter__(self) -> LiveSandbox:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> LiveSandbox:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)
