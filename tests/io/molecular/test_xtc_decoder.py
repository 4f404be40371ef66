"""The native XTC decoder against MDTraj's, bit for bit, and on corrupt input."""

import os

import numpy as np
import pytest
from mdtraj.formats import XTCTrajectoryFile
from numpy.testing import assert_array_equal

from specfast import _core
from specfast.io.molecular.formats import open_trajectory

ROUNDS = int(os.environ.get("SPECFAST_FUZZ_ROUNDS", 150))


def decode_file(path, atom_count, atoms=None):
    file = open_trajectory(str(path), atom_count, allow_truncated=False)
    locations = np.concatenate([frames.locations for frames in file.scan_frames()])
    return file.decode_frames(
        locations, np.array(range(atom_count) if atoms is None else atoms, np.int32)
    )


def write_random_walk(path, rng, atom_count, step, extent):
    """Steps of mixed lengths exercise every group size and change of the delta bit count."""
    scales = step * 10 ** rng.choice([-1, 0, 0, 0, 0, 0.5], (3, atom_count, 1))
    jumps = extent * rng.uniform(-1, 1, (3, atom_count, 3)) * (rng.random(scales.shape) < 0.1)
    xyz = np.cumsum(scales * rng.normal(size=(3, atom_count, 3)) + jumps, axis=1)
    with XTCTrajectoryFile(str(path), "w") as file:
        file.write(xyz.astype(np.float32), box=rng.random((3, 3, 3), np.float32))


@pytest.mark.parametrize("atom_count", [1, 9, 10, 11, 700])
# From deltas of a few bits to more than 64 bits per atom, and extents that cannot be packed.
@pytest.mark.parametrize(
    ("step", "extent"), [(0.002, 0), (0.1, 1), (0.1, 30), (5, 400), (90, 1500), (0.1, 20_000)]
)
def test_decoder_matches_mdtraj_bit_for_bit(tmp_path, atom_count, step, extent):
    rng, path = np.random.default_rng(atom_count), tmp_path / "a.xtc"
    write_random_walk(path, rng, atom_count, step, extent)
    with XTCTrajectoryFile(str(path)) as file:
        xyz, _, _, boxes = file.read()
    frames = decode_file(path, atom_count)
    assert_array_equal(frames.xyz, xyz)
    assert_array_equal(frames.boxes, boxes.reshape(-1, 9))
    for size in (1, 2, 5, 40):
        atoms = np.unique(rng.integers(atom_count, size=size))
        assert_array_equal(decode_file(path, atom_count, atoms).xyz, xyz[:, atoms])


def test_decoder_matches_mdtraj_on_gromacs_output(data_dir):
    path = data_dir / "pentapeptide" / "pentapeptide_job1.xtc"
    with XTCTrajectoryFile(str(path)) as file:
        assert_array_equal(decode_file(path, 94).xyz, file.read()[0])


def test_decoder_rejects_or_survives_corrupt_bytes(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "a.xtc"
    write_random_walk(path, rng, 200, 0.1, 2)
    original = np.fromfile(path, np.uint8)
    rejected_count = 0
    for _ in range(10 * ROUNDS):
        data = original.copy()
        start = rng.integers(52, 92) if rng.random() < 0.5 else rng.integers(len(data))
        section = data[start : start + rng.choice([1, 4, 50])]
        section[:] = rng.choice([rng.integers(256, size=len(section)), [0] * len(section)])
        data.tofile(path)
        atoms = range(200) if rng.random() < 0.5 else [rng.integers(200)]
        try:
            assert decode_file(path, 200, atoms).xyz.shape == (3, len(atoms), 3)
        except ValueError as error:
            assert str(error).startswith("frame ")
            rejected_count += 1
    assert rejected_count > 2 * ROUNDS


def test_bindings_reject_invalid_arguments(tmp_path):
    core, xyz, boxes = _core.molecules, np.zeros((2, 6), np.float32), np.zeros((2, 9), np.float32)
    offsets, indices = np.zeros(2, np.int64), np.arange(3, dtype=np.int32)
    file = os.fsencode(tmp_path / "missing.xtc"), False, 5
    with pytest.raises(FileNotFoundError, match=r"missing\.xtc"):
        core.scan_frames(file, 0, 1, False)
    with pytest.raises(ValueError, match="must be increasing"):
        core.decode_frames(file, offsets, np.array([1, 0], np.int32), xyz, boxes)
    with pytest.raises(ValueError, match="wrong shape"):
        core.decode_frames(file, offsets, indices, xyz, boxes)
    with pytest.raises(ValueError, match="out of range"):
        core.make_whole(xyz, boxes, indices, 1)
    with pytest.raises(ValueError, match="one box per frame"):
        core.make_whole(xyz, boxes[:1], indices, 1)
    with pytest.raises(ValueError, match="invalid atom range"):
        core.assemble_complexes(xyz, boxes, indices[:2], np.zeros(3, np.int32), 1)
    with pytest.raises(ValueError, match="invalid group boundaries"):
        core.find_close_pairs(xyz, boxes, (indices[:2], indices, indices), 2, 1, 1)
