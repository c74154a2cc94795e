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
from ._support import binary, finish, finish_async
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


# By name. Of tools that share one, the highest.
_declared: dict[str, PermissionTier] = {}


def _call(tool_name: str, args: Arguments, tier: PermissionTier | None = None) -> tuple[str, str, str | None]:
    tier = tier or _declared.get(tool_name)
    return tool_name, json.dumps(dict(args), default=str), tier.value if tier else None


class Session:
    """One policy, in the directory that is current when it is made. Threads can share it.

    The tool `shell_exec` is judged by its `command`, as Bash.
    """

    def __init__(self, policy: SandboxPolicy | None = None) -> None:
        self._guard = _native.Guard((policy or SandboxPolicy.load()).layers, binary())

    def check(self, tool_name: str, args: Arguments) -> Decision:
        """Only judges: nothing is recorded, and approvals are not looked at."""
        return Decision._make(self._guard.check(_call(tool_name, args)))

    def enforce(self, tool_name: str, args: Arguments) -> Decision:
        """Decides and records, taking approvals into account. Nobody is asked."""
        return Decision._make(self._guard.enforce(_call(tool_name, args)))

    def request_approval(self, tool_name: str, args: Arguments) -> Decision:
        """Like `enforce`, but a question waits for `pinfold approve`, the console or this machine's hub."""
        return Decision._make(finish(self._ask(tool_name, args)))

    def _ask(self, tool_name: str, args: Arguments, tier: PermissionTier | None = None) -> _native.Job[tuple[str, str, str, str]]:
        return self._guard.request_approval(_call(tool_name, args, tier))


async def enforce_safety(tool_name: str, args: Arguments, session: Session | None = None) -> tuple[bool, str]:
    """Whether the call may go ahead, and why."""
    decision = await asyncio.to_thread((session or Session()).enforce, tool_name, args)
    return bool(decision), decision.reason


async def request_approval(
    tool_name: str, args: Arguments, reason: str | None = None, session: Session | None = None
) -> bool:
    """Waits for a person's answer. They are shown Pinfold's own reason, since a caller's could mislead."""
    del reason
    return bool(Decision._make(await finish_async((session or Session())._ask(tool_name, args))))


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
        tier = PermissionTier(permission)
        _declared[tool_name] = max(tier, _declared.get(tool_name, tier), key=list(PermissionTier).index)

        def ask(args: tuple[object, ...], kwargs: dict[str, object]) -> _native.Job[tuple[str, str, str, str]]:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            arguments: dict[str, object] = {}
            for key, value in bound.arguments.items():
                if signature.parameters[key].kind is inspect.Parameter.VAR_KEYWORD:
                    arguments = value | arguments
                elif key not in ("self", "cls"):
                    arguments[key] = value
            return (session or Session())._ask(tool_name, arguments, tier)

        def admit(decision: Decision) -> None:
            if not decision:
                raise Refused(decision.reason)

        def call(*args: object, **kwargs: object) -> object:
            admit(Decision._make(finish(ask(args, kwargs))))
            return function(*args, **kwargs)

        async def call_async(*args: object, **kwargs: object) -> object:
            admit(Decision._make(await finish_async(ask(args, kwargs))))
            return await function(*args, **kwargs)

        guarded = functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
        guarded.__doc__ = description or function.__doc__
        return cast(Function, guarded)

    return declare
