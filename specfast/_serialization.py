"""Saved models: a ZIP archive of one JSON description and plain .npy arrays.

Nothing is pickled, and a file can name only specfast's public classes and scikit-learn's
splitters, so opening one runs no code of its author's. docs/saving.md describes the format.
"""

import inspect
import json
import math
import os
import zipfile
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NoReturn

import numpy as np
from numpy.lib import format as npy_format

import specfast
from specfast.io.arrays.npy import NpyArray
from specfast.io.atomic import replace_atomically

FORMAT_VERSION = 3
MAX_DESCRIPTION_BYTES = 1 << 26
_DESCRIPTION = "model.json"
# Files hold a class's public name, not its module, so that code is free to move.
_CLASS_MODULES = ("specfast", "specfast.features")


class Saveable:
    """Gives a class `save`. Its constructor must keep each parameter under the same name."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`, for `specfast.load`.

        The file is replaced in one step, so a failed save leaves the old one intact. Functions
        and other libraries' objects among the parameters are not saved; `load` takes them again.
        """
        if _find_specfast_class(type(self).__name__) is not type(self):
            raise TypeError(
                f"only specfast's own classes can be saved, and {type(self).__name__} is not one"
            )
        encoder = _Encoder()
        description = json.dumps(
            {
                "format": "specfast",
                "version": FORMAT_VERSION,
                "written_by": specfast.__version__,
                "model": encoder.encode_model(self),
            }
        )
        if len(description) > MAX_DESCRIPTION_BYTES:
            raise ValueError("the model's parameters are too large to save: give them as arrays")
        with (
            replace_atomically(path) as temporary_path,
            zipfile.ZipFile(temporary_path, "w") as archive,
        ):
            # A bare ZipInfo has a fixed date, so the same model always gives the same bytes.
            archive.writestr(zipfile.ZipInfo(_DESCRIPTION), description)
            for number, array in enumerate(encoder.arrays):
                with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as out:
                    npy_format.write_array(out, array, allow_pickle=False)

    def _serialize_state(self) -> dict[str, Any]:
        """What fitting learned. Each key is part of the format, so write it as a literal."""
        return {}

    def _restore_state(self, state: dict[str, Any]) -> None:
        """Decode `_serialize_state()` of any format version, on a new instance."""


class Unsaved:
    """Stands in for a function or foreign object, so that using it fails with the reason."""

    def __init__(self, description: str) -> None:
        self.description = description

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            f"{self.description} was not saved with the model, since files hold no code; "
            "give it again, as in specfast.load(path, observables={'name': function})"
        )

    fit = predict = split = transform = __call__

    def __repr__(self) -> str:
        return f"<{self.description}, not saved>"


def load(
    path: str | os.PathLike[str],
    observables: Mapping[str, Callable[..., Any]] | None = None,
    **parameters: Any,
) -> Any:
    """Open a model written by its `save` method.

    Parameters
    ----------
    path : str or path
    observables : dict of functions, optional
        The model's registered observables, under their saved names. Their expectations need no
        functions, but `partial_fit` does.
    **parameters
        Any other constructor parameter to give again, such as a function or `n_jobs`.

    Raises
    ------
    ValueError
        If the file is damaged, is not a saved model, or needs a later version of specfast.
    """
    with open(os.path.expanduser(path), "rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                decoder = _Decoder(archive, os.fstat(stream.fileno()).st_size)
                cls, saved, state = decoder.decode_model_parts(decoder.read_description())
        except _UnsupportedFileError as error:
            raise ValueError(f"{path} {error}") from None
        except Exception as error:
            raise _build_damage_error(path, error) from error

    if observables is not None:
        registered = saved.get("observables") or {}
        if unknown := [name for name in observables if name not in registered]:
            raise ValueError(
                f"{path} has no observable {unknown[0]!r}; it was fitted with {list(registered)}"
            )
        if registered:
            parameters["observables"] = {**registered, **observables}
    if unknown := [name for name in parameters if name not in _get_parameter_names(cls)]:
        raise TypeError(f"{cls.__name__} has no parameter {unknown[0]!r}")
    try:
        return _build_model(cls, saved | parameters, state)
    except Exception as error:
        raise _build_damage_error(path, error) from error


class _UnsupportedFileError(Exception):
    """A valid file that this version will not open."""


def _build_damage_error(path: str | os.PathLike[str], error: Exception) -> Exception:
    if isinstance(error, MemoryError):
        return MemoryError(f"there is not enough memory to open {path}")
    return ValueError(
        f"{path} is damaged, or is not a saved specfast model ({type(error).__name__}: {error})"
    )


def _get_parameter_names(cls: type) -> list[str]:
    return list(inspect.signature(cls).parameters)


def _find_specfast_class(name: str) -> type[Saveable] | None:
    for module_name in _CLASS_MODULES:
        candidate = getattr(import_module(module_name), name, None)
        if isinstance(candidate, type) and issubclass(candidate, Saveable):
            return candidate
    return None


def _find_splitter_class(name: str) -> type | None:
    from sklearn import model_selection

    candidate = vars(model_selection).get(name)
    return candidate if isinstance(candidate, type) and hasattr(candidate, "get_n_splits") else None


def _build_model(
    cls: type[Saveable], parameters: dict[str, Any], state: dict[str, Any]
) -> Saveable:
    model = cls(**parameters)
    model._restore_state(state)
    return model


class _Encoder:
    """Turns values into JSON. Whatever JSON lacks becomes an object of one key: {kind: content}."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def encode_model(self, model: Saveable) -> dict[str, Any]:
        names = _get_parameter_names(type(model))
        return {
            "class": type(model).__name__,
            "parameters": {name: self.encode(getattr(model, name), name) for name in names},
            "state": {name: self.encode(v, None) for name, v in model._serialize_state().items()},
        }

    def encode(self, value: Any, parameter: str | None) -> Any:
        """`parameter` names the constructor parameter that holds `value`; None is fitted state."""
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.hasobject:
                return {"objects": self.encode(value.tolist(), parameter)}
            self.arrays.append(np.asarray(value))
            return {"array" if isinstance(value, np.ndarray) else "scalar": len(self.arrays) - 1}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, complex):
            return {"complex": repr(value)}
        if isinstance(value, list):
            return [self.encode(item, parameter) for item in value]
        if isinstance(value, tuple | range):
            return {"tuple": self.encode(list(value), parameter)}
        if isinstance(value, Mapping):
            return {"dict": self.encode([list(pair) for pair in value.items()], parameter)}
        return self._encode_object(value, parameter)

    def _encode_object(self, value: Any, parameter: str | None) -> Any:
        cls = type(value)
        if isinstance(value, Unsaved):
            return {"unsaved": value.description}
        if isinstance(value, Saveable) and _find_specfast_class(cls.__name__) is cls:
            return {"model": self.encode_model(value)}
        if hasattr(value, "get_n_splits") and _find_splitter_class(cls.__name__) is cls:
            # The repeated splitters keep some of their parameters in `cvargs`.
            attributes = vars(value) | getattr(value, "cvargs", {})
            settings = {name: attributes[name] for name in _get_parameter_names(cls)}
            return {"splitter": [cls.__name__, self.encode(settings, parameter)]}
        if parameter is not None:
            return {"unsaved": f"the {cls.__name__} in {parameter}"}
        # A function can be given again, but what another library's object has learned cannot.
        if callable(value):
            return {"unsaved": f"the fitted {cls.__name__}"}
        raise TypeError(
            f"the fitted {cls.__name__} in this model is not specfast's, so cannot be saved"
        )


class _Decoder:
    """The reverse of `_Encoder`. It never reads more bytes into arrays than the file holds."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self._archive = archive
        self._unread = size

    def read_description(self) -> Any:
        member = self._get_member(_DESCRIPTION)
        if member.file_size > MAX_DESCRIPTION_BYTES:
            raise _UnsupportedFileError(
                f"has a description above the limit of {MAX_DESCRIPTION_BYTES} bytes"
            )
        description = json.loads(self._archive.read(member))
        if description["format"] != "specfast":
            raise ValueError("another program's format")
        if description["version"] > FORMAT_VERSION:
            raise _UnsupportedFileError(
                f"is in version {description['version']} of the format, and this specfast reads "
                f"up to version {FORMAT_VERSION}: upgrade specfast"
            )
        return description["model"]

    def decode_model_parts(
        self, content: Any
    ) -> tuple[type[Saveable], dict[str, Any], dict[str, Any]]:
        cls = _find_specfast_class(content["class"])
        if cls is None:
            raise _UnsupportedFileError(
                f"names {content['class']!r}, which is not a class that specfast saves"
            )
        parameters, state = (
            {name: self.decode(value) for name, value in content[part].items()}
            for part in ("parameters", "state")
        )
        return cls, parameters, state

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        match kind:
            case "array":
                return self._read_array(content)
            case "scalar":
                return self._read_array(content)[()]
            case "objects":
                return np.array(self.decode(content), dtype=object)
            case "float":
                return float(content)
            case "complex":
                return complex(content)
            case "tuple":
                return tuple(self.decode(content))
            case "dict":
                return dict(self.decode(content))
            case "unsaved":
                return Unsaved(str(content))
            case "model":
                return _build_model(*self.decode_model_parts(content))
            case "splitter" if splitter := _find_splitter_class(content[0]):
                return splitter(**self.decode(content[1]))
        raise ValueError(f"unknown entry {kind!r}")

    def _get_member(self, name: str) -> zipfile.ZipInfo:
        member = self._archive.getinfo(name)
        self._unread -= member.file_size
        if member.compress_type != zipfile.ZIP_STORED or self._unread < 0:
            raise ValueError(f"{name} is compressed, or claims more bytes than the file holds")
        return member

    def _read_array(self, number: int) -> np.ndarray:
        member = self._get_member(f"{number}.npy")
        with self._archive.open(member) as stream:
            return NpyArray(stream, member.file_size).read_all()
