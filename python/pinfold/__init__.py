"""Pinfold for people who write their own agents: policy, decisions, approvals, a sandbox and a vault."""

from ._native import PinfoldError
from .policy import SandboxPolicy
from .safety import (
    Decision,
    PermissionTier,
    Refused,
    Session,
    enforce_safety,
    request_approval,
    tool,
)
from .sandbox import ExecutionSandbox, LiveSandbox, Reply
from .vault import BlindVault

__all__ = [
    "BlindVault",
    "Decision",
    "ExecutionSandbox",
    "LiveSandbox",
    "PermissionTier",
    "PinfoldError",
    "Refused",
    "Reply",
    "SandboxPolicy",
    "Session",
    "enforce_safety",
    "request_approval",
    "tool",
]
