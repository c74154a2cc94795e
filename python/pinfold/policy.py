"""Loading and overlaying a policy."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass

from . import _native


@dataclass(frozen=True)
class SandboxPolicy:
    """What goes over the user's default policy. A wrong key or value raises PinfoldError at once."""

    layers: _native.Layers

    @classmethod
    def load(cls, name: str | os.PathLike[str] | None = None) -> SandboxPolicy:
        """The policy of this name or file; with neither, just the default."""
        return cls(_native.Layers(None if name is None else os.fspath(name)))

    def overlay(self, layer: Mapping[str, object]) -> SandboxPolicy:
        """A new policy with one more layer, which has the keys of a policy file."""
        return SandboxPolicy(self.layers.overlay(json.dumps(dict(layer), default=os.fspath)))
