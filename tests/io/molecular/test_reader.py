"""Trajectory boundaries, strides, threads, MDAnalysis sources, and extracted structures."""

import resource
import threading

import mdtraj
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specfast as sf
from specfast.io.molecular import blocks
from specfast.io.molecular.formats import gromacs
from specfast.io.molecular.formats.base import Frames
from specfast.io.molecular.structures import extract_structures
from specfast.io.molecular.writer import build_atom_table, write_structures
from tests.io.peptide import (
    build_peptide,
    read_features,
    save_trajectory,
    subtract_first_atom,
    wrap_trajectory,
)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1)
    monkeypatch.setattr(gromacs, "RANGE_BYTES", 1000)
    monkeypatch.setattr(gromacs, "_MIN_RANGE_BYTES_PER_ATOM", 0)


@pytest.mark.parametrize(
    ("times", "lengths"),
    [
        (np.r_[0:10, 9:19, 0:10], [19, 10]),
        (np.tile(np.arange(15), 4), [15] * 4),
        (np.zeros(30), [30]),
        # In single precision these have a resolution of 0.5.
        (5e6 + 0.2 * np.arange(200), [200]),
        (1e8 + 10 * np.arange(200), [200]),
    ],
)
def test_read_splits_trajectories_on_time(tmp_path, small_blocks, times, lengths):
    truth = build_peptide(n_frames=len(times))
    truth.time = times
    runs = sf.read(save_trajectory(truth, tmp_path / "a.xtc"), top=truth)
    assert [len(run) for run in runs] == lengths


@pytest.mark.parametrize("suffix", ["xtc", "gro"])
def test_stride_restarts_in_each_trajectory(tmp_path, small_blocks, suffix):
    truth = build_peptide(n_frames=100)
    truth.time = np.r_[0:61, 0:39].astype(float)
    path = save_trajectory(truth, tmp_path / f"a.{suffix}")
    runs = sf.read(path, top=truth, stride=3)
    for actual, expected in zip(runs, sf.read(path, top=truth), strict=True):
        assert_array_equal(actual, expected[::3])
    assert (len(runs), runs.time_step) == (2, 3 if suffix == "xtc" else None)


@pytest.mark.parametrize("suffix", ["gro", "pdb", "xtc"])
def test_decoder_receives_at_most_one_block_of_frames(tmp_path, small_blocks, monkeypatch, suffix):
    truth = build_peptide(n_frames=40)
    path = save_trajectory(truth, tmp_path / f"a.{suffix}")
    allocated_lengths, allocate = [], Frames.allocate

    def record_allocation(frame_count, atom_count):
        allocated_lengths.append(frame_count)
        return allocate(frame_count, atom_count)

    monkeypatch.setattr(Frames, "allocate", record_allocation)
    monkeypatch.setattr("specfast.io.files.CHUNK_BYTES", 1)
    lengths = [len(frames) for frames, _ in sf.Files(path, top=truth, time=False).pieces()]
    assert sum(lengths) == 40
    assert max(lengths + allocated_lengths) <= blocks.compute_block_length(1, truth.n_atoms) == 16


def test_features_are_identical_for_any_thread_count(tmp_path, small_blocks):
    for index, suffix in enumerate(["xtc", "dcd", "xtc", "gro", "trr"]):
        truth = wrap_trajectory(build_peptide(n_frames=50 + index, seed=index))
        save_trajectory(truth, tmp_path / f"run{index}.{suffix}")
    options = {"top": truth, "features": ["torsions", "distances"]}
    expected = [(x.tobytes(), s) for x, s in sf.Files(tmp_path / "*", n_jobs=1, **options).pieces()]
    assert sum(starts for _, starts in expected) == 5
    files = sf.Files(tmp_path / "*", n_jobs=5, **options)
    assert [(frames.tobytes(), starts) for frames, starts in files.pieces()] == expected


@pytest.mark.parametrize("range_bytes", [4, 100, 316, 1000])
def test_parallel_scan_ignores_header_inside_frame(tmp_path, monkeypatch, range_bytes):
    monkeypatch.setattr(gromacs, "RANGE_BYTES", range_bytes)
    monkeypatch.setattr(gromacs, "_MIN_RANGE_BYTES_PER_ATOM", 0)
    truth = build_peptide(n_residues=3)
    # Nine atoms are stored uncompressed, so their coordinates can spell a valid header.
    header = np.frombuffer(save_trajectory(truth, tmp_path / "a.xtc").read_bytes(), ">f4", 15)
    truth.xyz[:, 2:7] = header.reshape(5, 3)
    data = save_trajectory(truth, tmp_path / "b.xtc").read_bytes()
    (tmp_path / "a.xtc").write_bytes(data[:-20])
    runs = sf.read(tmp_path / "*.xtc", top=truth, whole=False, allow_truncated=True, n_jobs=3)
    assert_array_equal(runs[0], truth.xyz[:-1])
    assert_array_equal(runs[1], truth.xyz)


def test_abandoned_pass_stops_its_threads(tmp_path, small_blocks):
    truth = build_peptide(n_frames=200)
    paths = [save_trajectory(truth, tmp_path / f"{index}.xtc") for index in range(9)]
    thread_count, pieces = threading.active_count(), sf.Files(paths, top=truth, n_jobs=3).pieces()
    next(pieces)
    del pieces
    assert threading.active_count() == thread_count


def test_allow_truncated_skips_job_without_frames(tmp_path):
    truth = build_peptide()
    (tmp_path / "a.xtc").touch()
    save_trajectory(truth, tmp_path / "b.xtc")
    with pytest.raises(ValueError, match=r"a\.xtc: the file has no frames"):
        sf.read(tmp_path / "*.xtc", top=truth)
    assert len(sf.read(tmp_path / "*.xtc", top=truth, allow_truncated=True)) == 1


def test_positions_are_rejected_as_runs_but_compute_as_arrays(tmp_path):
    truth = build_peptide()
    (xyz,) = sf.read(save_trajectory(truth, tmp_path / "a.xtc"), top=truth)
    with pytest.raises(ValueError, match="atomic positions"):
        sf.BinlessOOM().fit(xyz[::2])
    assert type(xyz.std(axis=(1, 2))) is np.ndarray
    assert isinstance(xyz.sum(), np.float32)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["files", "memory", "transformed"])
def test_universe_matches_its_files(tmp_path, kind):
    mda = pytest.importorskip("MDAnalysis")
    truth = wrap_trajectory(build_peptide())
    top = save_trajectory(truth[0], tmp_path / "top.pdb")
    paths = [save_trajectory(truth, tmp_path / f"{i}.xtc") for i in range(1 + (kind == "files"))]
    universe = mda.Universe(top, *paths, in_memory=kind == "memory")
    shift = 0.0
    if kind == "transformed":
        from MDAnalysis.transformations import translate

        universe.trajectory.add_transformations(translate([10, 10, 10]))
        shift = 1.0
    universe.trajectory[4]
    files, expected = sf.Files(universe), sf.Files(paths, top=top)
    assert (files.names, files.time_step) == (expected.names, 2)
    assert_allclose(read_features(files), read_features(expected), atol=1e-3)
    runs = sf.read(universe.select_atoms("name CA"))
    assert_allclose(runs, np.add(sf.read(paths, top=top, select="name CA"), shift), atol=1e-5)
    assert universe.trajectory.frame == 4


def test_extract_structures_returns_requested_whole_frames(tmp_path, small_blocks):
    truth = build_peptide(n_frames=60)
    truth.time = np.r_[0:40, 0:20]
    broken = wrap_trajectory(truth)
    paths = [save_trajectory(broken, tmp_path / f"{index}.trr") for index in range(2)]
    files = sf.Files(paths, top=truth, stride=2)
    indices, expected = [[3, 9], [0, 0], [2, 19], [3, 9], [1, 1]], truth.xyz[[58, 0, 38, 58, 42]]
    for source in (files, files.read(), files.split()):
        xyz, atoms = extract_structures(source, indices)
        assert_allclose(subtract_first_atom(xyz), subtract_first_atom(expected), atol=1e-5)
        assert_array_equal(atoms, build_atom_table(truth.topology))
        with pytest.raises(IndexError, match="trajectory 1 has 10 frames"):
            extract_structures(source, [[1, 10]])
    with pytest.raises(ValueError, match="molecular"):
        extract_structures([np.zeros((5, 2))], [[0, 0]])


def test_write_structures_stores_b_factors(tmp_path):
    truth, path = build_peptide(n_frames=2), tmp_path / "a.pdb"
    b_factors = np.linspace(0, 100, 18)
    write_structures(path, truth.xyz, build_atom_table(truth.topology), b_factors)
    assert_allclose(mdtraj.load(path).xyz, truth.xyz, atol=1e-4)
    written = [float(line[60:66]) for line in path.read_text().splitlines() if line[:4] == "ATOM"]
    assert_allclose(written, np.tile(b_factors, 2), atol=0.011)


@pytest.mark.parametrize("suffix", ["pdb", "gro", "xyz", "xtc", "trr", "dcd"])
@pytest.mark.parametrize("missing_bytes", [1, 100, 4000])
def test_write_structures_keeps_old_file_on_full_disk(tmp_path, suffix, missing_bytes):
    xyz, path = build_peptide(n_frames=50).xyz, tmp_path / f"a.{suffix}"
    write_structures(path, xyz, None)
    original, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(original) - missing_bytes, limits[1]))
    try:
        with pytest.raises(OSError, match=rf"a\.{suffix}"):
            write_structures(path, xyz, None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == original
    assert list(tmp_path.iterdir()) == [path]
