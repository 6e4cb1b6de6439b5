"""The methods, by name. Importing this package loads neither SciPy nor Ray."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PositiveInt, SerializeAsAny

from distopt.errors import InputError, unknown
from distopt.methods.base import Context, Method, MethodSettings, Proposal
from distopt.methods.bo_paper import PaperBoSettings
from distopt.methods.external import External, ExternalSettings
from distopt.methods.hybrid import Hybrid
from distopt.methods.random import RandomSearch, RandomSettings
from distopt.methods.settings import (
    LITERAL_DQN,
    PAPER_DQN,
    PAPER_ONLINE,
    AutoSettings,
    BoSettings,
    DqnSettings,
    OnlineSettings,
)
from distopt.settings import parse

__all__ = [
    "METHODS",
    "Context",
    "Method",
    "MethodSettings",
    "MethodSpec",
    "Proposal",
    "build",
    "resolve",
]

MethodSpec = str | Mapping[str, Any] | MethodSettings


def resolve(spec: MethodSpec, where: str = "method") -> MethodSettings:
    """Check a method's name, or its table of name and settings, and fill in the defaults."""
    if isinstance(spec, MethodSettings):
        return spec
    table = {"name": spec} if isinstance(spec, str) else spec
    if not isinstance(table, Mapping) or not isinstance(name := table.get("name"), str):
        raise InputError(f"{where}: give a method's name, or a table with a name; found {spec!r}")
    if ":" not in name and name not in METHODS:
        raise InputError(f"{where}: {unknown('method', name, METHODS)}")
    settings, defaults = METHODS.get(name, (ExternalSettings, {}))
    return parse(settings, {**defaults, **table}, f"{where} ({name})")


_Part = Annotated[SerializeAsAny[MethodSettings], BeforeValidator(lambda spec: resolve(spec))]


class HybridSettings(MethodSettings):
    name: Literal["hybrid"]
    first: _Part
    second: _Part
    switch: PositiveInt = 100
    """The last evaluation that belongs to the first method."""

    @property
    def uses_team(self) -> bool:
        return self.first.uses_team or self.second.uses_team

    @property
    def uses_surrogate(self) -> bool:
        return self.second.uses_surrogate


def build(settings: MethodSettings, context: Context) -> Method:
    """Return the method that the settings describe. Its code, and SciPy, load only now."""
    match settings:
        case RandomSettings():
            return RandomSearch(context.space, context.seed)
        case ExternalSettings():
            return External(settings, context)
        case HybridSettings(first=first, second=second):
            return Hybrid(build(first, context), lambda: build(second, context), settings.switch)
        case AutoSettings():
            from distopt.methods.auto import Auto

            return Auto(settings, context)
        case BoSettings():
            from distopt.methods.bo import Bo

            return Bo(settings, context)
        case PaperBoSettings():
            from distopt.methods.bo_paper.search import PaperBo

            return PaperBo(settings.name, settings.acquisition == "logei", context)
        case DqnSettings():
            from distopt.methods.dqn import Dqn

            return Dqn(settings, context)
        case OnlineSettings():
            from distopt.methods.online import Online

            return Online(settings, context)
    raise TypeError(f"no method is built from {type(settings).__name__}")


METHODS: dict[str, tuple[type[MethodSettings], Mapping[str, Any]]] = {
    "random": (RandomSettings, {}),
    "bo-ei": (BoSettings, {}),
    "bo-logei": (BoSettings, {}),
    "bo-paper": (PaperBoSettings, {}),
    "auto": (AutoSettings, {}),
    "dqn": (DqnSettings, {}),
    "dqn-paper": (DqnSettings, PAPER_DQN),
    "dqn-literal": (DqnSettings, LITERAL_DQN),
    "dqn-online": (OnlineSettings, PAPER_ONLINE),
    "hybrid": (HybridSettings, {"first": "bo-logei", "second": "dqn"}),
}
"""Each name's settings, and where its defaults differ from those of the class."""
