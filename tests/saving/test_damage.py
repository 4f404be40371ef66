"""A damaged file raises, and never crashes the interpreter or runs code. Seeded, so it repeats."""

import io
import json
import os
import pickle
import random
import resource
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import specfast as sf
from tests.io.test_fuzzing import ROUNDS, mutated
from tests.saving.models import KINDS, compute_estimates, fit_model, generate_data

DATA = generate_data()
ODD_VALUES = [None, True, -1, 0, 3, 2**31, 2**70, 0.5, "", "auto", [], [1], {"float": "nan"}]
ODD_VALUES += [{"array": 0}, {"array": 1}, {"array": 999}, {"dict": []}, {"tuple": [10**9, 10**9]}]


@pytest.fixture
def capped_memory():
    """A small file that asks for gigabytes then fails the test, and not the machine."""
    if not os.path.exists("/proc/self/statm"):
        pytest.skip("the size of the process is unknown")
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    if before[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (used + (3 << 30), before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


def parts_of(kind, path):
    fit_model(kind, DATA).save(path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write(path, parts, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def packed(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def list_entries(node):
    """Every (container, key) in a JSON value."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [place for key in keys for place in [(node, key), *list_entries(node[key])]]


def with_odd_value(text, rng):
    description = json.loads(text)
    container, key = rng.choice(list_entries(description["model"]))
    if rng.random() < 0.15:
        del container[key]
    else:
        container[key] = rng.choice(ODD_VALUES)
    return json.dumps(description)


def with_odd_array(content, rng):
    array = np.atleast_1d(np.load(io.BytesIO(content)))
    changes = [
        lambda: array[:-1],
        lambda: array[..., :-1],
        lambda: array[:0],
        lambda: array.ravel(),
        lambda: array.T,
        lambda: np.concatenate([array, array]),
        lambda: array.astype(rng.choice(["f4", "i1", ">f8", "U3", "c16"])),
        lambda: np.full_like(array, np.array(rng.choice([0, -1, 60_000, np.nan, 1e300]))),
    ]
    return packed(rng.choice(changes)())


@pytest.mark.parametrize("kind", ["DiscreteOOM", "KernelPLS"])
def test_load_detects_corrupted_bytes(kind, tmp_path):
    rng, path, model = random.Random(0), tmp_path / "model.sf", fit_model(kind, DATA)
    model.save(path)
    sound, expected = path.read_bytes(), compute_estimates(model, DATA)
    for _ in range(ROUNDS):
        path.write_bytes(mutated(sound, rng))
        try:
            loaded = sf.load(path)
        except ValueError as error:
            assert str(error).startswith(str(path))
        else:
            assert_array_equal(compute_estimates(loaded, DATA), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_load_never_crashes_on_inconsistent_state(kind, tmp_path, capped_memory):
    rng, path = random.Random(0), tmp_path / "model.sf"
    sound = parts_of(kind, path)
    refused = 0
    for _ in range(ROUNDS):
        name = rng.choice(["model.json", rng.choice(list(sound))])
        change = with_odd_value if name == "model.json" else with_odd_array
        with warnings.catch_warnings(action="ignore"):
            write(path, sound | {name: change(sound[name], rng)})
            try:
                loaded = sf.load(path)
            except ValueError as error:
                assert str(error).startswith(str(path))
                refused += 1
                continue
            try:
                compute_estimates(loaded, DATA)
            except Exception as error:
                assert not isinstance(error, MemoryError), zipfile.Path(path, name).read_bytes()
    assert refused


def test_load_error_names_the_cause(tmp_path):
    path = tmp_path / "model.sf"
    sound = parts_of("PLS", path)
    description = json.loads(sound["model.json"])
    foreign = description | {"model": description["model"] | {"class": "Files"}}
    huge = sound["0.npy"][:128].replace(b"'shape': (", b"'shape': (999999999999, ")[:128]
    for parts, message in [
        ({"model.json": json.dumps(description | {"version": 99})}, "upgrade specfast"),
        ({"model.json": json.dumps(foreign)}, "'Files', which is not a class that specfast saves"),
        ({"model.json": "[" * 100_000}, "damaged"),
        ({"0.npy": packed(np.array([print]))}, "pickled objects, which are never loaded"),
        ({"0.npy": huge}, "damaged"),
    ]:
        with pytest.raises(ValueError, match=message):
            sf.load(write(path, sound | parts))
    with pytest.raises(ValueError, match="compressed"):
        sf.load(write(path, sound, zipfile.ZIP_DEFLATED))
    path.write_bytes(pickle.dumps(sf.PLS()))
    with pytest.raises(ValueError, match="not a saved specfast model"):
        sf.load(path)
