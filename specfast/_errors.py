"""Exceptions that several packages raise, and hints that name the parameter which resolves one."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType


class InsufficientData(ValueError):
    """The data cannot support the requested estimate. The message gives the cause and a remedy."""


@dataclass(frozen=True)
class ParameterHint:
    """A parameter that resolves an error. `value` is `...` where the user must choose it.

    `purpose` completes the sentence "set name=value ...", as in "to read it anyway".
    """

    name: str
    value: object = ...
    purpose: str = ""

    @property
    def assignment(self) -> str:
        return f"{self.name}={'...' if self.value is ... else repr(self.value)}"

    def describe_as(self, assignment: str) -> str:
        return f"set {assignment} {self.purpose}".rstrip()


def add_hint[Error: Exception](error: Error, *hints: ParameterHint) -> Error:
    """Append alternative remedies to the message of `error`, and keep them for `get_hints`."""
    remedies = ", or ".join(hint.describe_as(hint.assignment) for hint in hints)
    error.args = (f"{error}; {remedies}",)
    vars(error)["hints"] = (*vars(error).get("hints", ()), *hints)
    return error


def get_hints(error: BaseException | None) -> tuple[ParameterHint, ...]:
    """The hints of `error` and of the exceptions that it was raised from."""
    return () if error is None else (*vars(error).get("hints", ()), *get_hints(error.__cause__))


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{module} is required, and comes with specfast's '{extra}' extra: "
            f'in the checkout, run pip install ".[{extra}]"'
        ) from error
