"""The methods, by name. Importing this package loads neither torch nor Ray."""

from collections.abc import Mapping
from typing import Any

from distopt.errors import InputError, unknown
from distopt.methods.base import Context, Method, MethodSettings, Proposal
from distopt.methods.external import ExternalSettings
from distopt.methods.random import RandomSettings
from distopt.settings import parse

__all__ = ["METHODS", "Context", "Method", "MethodSettings", "MethodSpec", "Proposal", "resolve"]

MethodSpec = str | Mapping[str, Any] | MethodSettings

METHODS: dict[str, type[MethodSettings]] = {
    "random": RandomSettings,
}


def resolve(spec: MethodSpec, where: str = "method") -> MethodSettings:
    """Check a method's name, or its table of name and settings, and fill in the defaults."""
    if isinstance(spec, MethodSettings):
        return spec
    table = {"name": spec} if isinstance(spec, str) else spec
    if not isinstance(table, Mapping) or not isinstance(name := table.get("name"), str):
        raise InputError(f"{where}: give a method's name, or a table with a name; found {spec!r}")
    if ":" not in name and name not in METHODS:
        raise InputError(f"{where}: {unknown('method', name, METHODS)}")
    return parse(METHODS.get(name, ExternalSettings), dict(table), f"{where} ({name})")
