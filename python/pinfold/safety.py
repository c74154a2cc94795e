"""Deciding tool calls, and asking a person about them."""

from __future__ import annotations

import asyncio
import functools
import inspect
import json
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, NamedTuple, TypeVar, cast

from . import _native
from .policy import SandboxPolicy

Arguments = Mapping[str, object]
Function = TypeVar("Function", bound=Callable[..., Any])


class PermissionTier(str, Enum):
    PASSIVE = "passive"
    ACTIVE = "active"
    PRIVILEGED = "privileged"
    DANGEROUS = "dangerous"


class Decision(NamedTuple):
    """True only if the call is allowed."""

    verdict: str
    tier: str
    rule: str
    reason: str

    def __bool__(self) -> bool:
        return self.verdict == "allow"


class Refused(_native.PinfoldError):
    """A declared tool was called, and the call was denied or not approved."""


_declared: dict[str, str] = {}


def _call(tool_name: str, args: Arguments) -> tuple[str, str, str | None]:
    return tool_name, json.dumps(dict(args), default=str), _declared.get(tool_name)


class Session:
    """One policy, in the directory that is current when it is made. Threads can share it.

    The tool `shell_exec` is judged by its `command`, as Bash.
    """

    def __init__(self, policy: SandboxPolicy | None = None) -> None:
        self._guard = _native.Guard((policy or SandboxPolicy.load()).layers)

    def check(self, tool_name: str, args: Arguments) -> Decision:
        """Only judges: nothing is recorded, and approvals are not looked at."""
        return Decision._make(self._guard.check(*_call(tool_name, args)))

    def enforce(self, tool_name: str, args: Arguments) -> Decision:
        """Decides and records, taking approvals into account. Nobody is asked."""
        return Decision._make(self._guard.enforce(*_call(tool_name, args)))

    def request_approval(self, tool_name: str, args: Arguments) -> Decision:
        """Like `enforce`, but a question waits for `pinfold approve` or the console."""
        return Decision._make(self._guard.request_approval(*_call(tool_name, args)))


async def enforce_safety(tool_name: str, args: Arguments, session: Session | None = None) -> tuple[bool, str]:
    """Whether the call may go ahead, and why."""
    decision = await asyncio.to_thread((session or Session()).enforce, tool_name, args)
    return bool(decision), decision.reason


async def request_approval(
    tool_name: str, args: Arguments, reason: str | None = None, session: Session | None = None
) -> bool:
    """Waits for a person's answer. They are shown Pinfold's own reason, since a caller's could mislead."""
    del reason
    return bool(await asyncio.to_thread((session or Session()).request_approval, tool_name, args))


def tool(
    *,
    permission: PermissionTier,
    description: str | None = None,
    name: str | None = None,
    session: Session | None = None,
) -> Callable[[Function], Function]:
    """Declares a tool's tier. Each call of it is then decided first, and raises Refused if it is not allowed."""

    def declare(function: Function) -> Function:
        tool_name, signature = name or function.__name__, inspect.signature(function)
        _declared[tool_name] = PermissionTier(permission).value

        def admit(*args: object, **kwargs: object) -> None:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            arguments = {key: value for key, value in bound.arguments.items() if key != "self"}
            if not (decision := (session or Session()).request_approval(tool_name, arguments)):
                raise Refused(decision.reason)

        def call(*args: object, **kwargs: object) -> object:
            admit(*args, **kwargs)
            return function(*args, **kwargs)

        async def call_async(*args: object, **kwargs: object) -> object:
            await asyncio.to_thread(admit, *args, **kwargs)
            return await function(*args, **kwargs)

        guarded = functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
        guarded.__doc__ = description or function.__doc__
        return cast(Function, guarded)

    return declare
