"""The caller's choices of how a call is computed."""

import dataclasses
import os
from typing import Literal, cast, get_args

BackendName = Literal["native", "triton", "reference"]
BACKENDS: tuple[BackendName, ...] = get_args(BackendName)
_DEFAULT = os.environ.get("JAXINTERP_BACKEND") or None


@dataclasses.dataclass(frozen=True)
class Options:
    """`backend` is None for the fastest that can serve each call."""

    backend: BackendName | None
    deterministic: bool

    @classmethod
    def parse(cls, backend: str | None, deterministic: bool) -> "Options":
        name = _DEFAULT if backend is None else backend
        if name is not None and not (isinstance(name, str) and name in BACKENDS):
            source = "JAXINTERP_BACKEND" if backend is None else "backend"
            raise ValueError(f"{source} must be one of {BACKENDS} or None, not {name!r}")
        return cls(cast(BackendName | None, name), deterministic)

    def __str__(self) -> str:
        return (self.backend or "fastest") + ("" if self.deterministic else ", not deterministic")
