"""Each trajectory format as its writers produce it, complete, cut short and damaged."""

import bz2
import json
import random
import struct
import warnings

import h5py
import mdtraj
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import netcdf_file

import specfast as sf
from specfast.io.molecular import blocks
from specfast.io.molecular.formats import delegated, open_trajectory
from tests.io.peptide import (
    add_box,
    build_peptide,
    read_features,
    save_trajectory,
    subtract_first_atom,
    wrap_trajectory,
)

STREAMED = ["xtc", "trr", "dcd", "nc", "pdb", "gro", "xyz", "lammpstrj", "mdcrd"]
OCTAHEDRON = (70.53, 109.47, 70.53)

pytestmark = pytest.mark.filterwarnings("ignore:.*netCDF4")


def decode_file(path, atom_count):
    file = open_trajectory(str(path), atom_count, allow_truncated=False)
    try:
        locations = np.concatenate([frames.locations for frames in file.scan_frames()])
        return file.decode_frames(locations, np.arange(atom_count, dtype=np.int32))
    finally:
        file.close()


@pytest.mark.parametrize("suffix", [*STREAMED, "dtr", "pdb.gz", "xyz.gz"])
def test_read_streams_each_format_in_blocks(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1)
    monkeypatch.setattr(delegated, "CHUNK_BYTES", 1500)
    truth = add_box(build_peptide(n_frames=40), length=8)
    path = save_trajectory(truth, tmp_path / f"a.{suffix}")
    runs = sf.read(path, top=save_trajectory(truth[0], tmp_path / "top.pdb"), select="name CA")
    assert len(runs) == 1
    assert_allclose(runs[0], truth.xyz[:, 1::3], atol=6e-4)
    has_time = suffix in ("xtc", "trr", "nc", "dtr")
    assert runs.time_step == (2 if has_time else 1 if suffix == "lammpstrj" else None)
    assert runs.topology.n_atoms == 6


@pytest.mark.parametrize("suffix", ["cif", "cif.gz", "pdbx", "rst7", "ncrst"])
def test_read_opens_single_structures(tmp_path, suffix):
    truth = add_box(build_peptide(n_frames=1), length=8)
    path = save_trajectory(truth, tmp_path / f"a.{suffix}")
    assert_allclose(sf.read(path, top=truth)[0], truth.xyz, atol=1e-4)


@pytest.mark.parametrize("suffix", ["xtc", "trr", "dcd", "nc", "pdb", "gro", "lammpstrj"])
def test_read_uses_triclinic_box(tmp_path, suffix):
    truth = build_peptide()
    path = save_trajectory(wrap_trajectory(truth, OCTAHEDRON), tmp_path / f"a.{suffix}")
    xyz = sf.read(path, top=truth)[0]
    assert_allclose(subtract_first_atom(xyz), subtract_first_atom(truth.xyz), atol=3e-3)


@pytest.mark.parametrize("suffix", STREAMED)
def test_read_reports_truncation_at_any_byte(tmp_path, suffix):
    truth = add_box(build_peptide(n_frames=5), length=8)
    path = save_trajectory(truth, tmp_path / f"a.{suffix}")
    data = path.read_bytes()
    with pytest.raises(ValueError, match="topology's 9 atoms"):
        sf.read(path, top=build_peptide(n_residues=3))
    for missing in (85, 86, 87, 88, 89, 90, 91, 92, 150) if suffix != "pdb" else (120, 200, 640):
        path.write_bytes(data[:-missing])
        with pytest.raises(
            ValueError, match=rf"a\.{suffix}: frame 4: .*cut short.*allow_truncated"
        ):
            sf.read(path, top=truth)
        (xyz,) = sf.read(path, top=truth, allow_truncated=True)
        assert_allclose(xyz, truth.xyz[:4], atol=6e-4)


@pytest.mark.parametrize("suffix", ["xyz", "gro", "lammpstrj", "mdcrd"])
def test_read_distinguishes_missing_newline_from_missing_digits(tmp_path, suffix):
    truth = add_box(build_peptide(n_frames=3), length=8)
    path = save_trajectory(truth, tmp_path / f"a.{suffix}")
    data = path.read_bytes().rstrip()
    for variant in (data, data + b"\n\n", data.replace(b"\n", b"\r\n")):
        path.write_bytes(variant)
        assert_allclose(sf.read(path, top=truth)[0], truth.xyz, atol=6e-4)
    path.write_bytes(data[:-1])
    with pytest.raises(ValueError, match=r"frame 2: .*cut short"):
        sf.read(path, top=truth)


@pytest.mark.parametrize("suffix", STREAMED)
def test_read_raises_value_error_for_damaged_files(tmp_path, suffix):
    truth, rng = add_box(build_peptide(n_frames=3, n_residues=4), length=8), random.Random(0)
    path = save_trajectory(truth, tmp_path / f"a.{suffix}")
    original, rejected_count = path.read_bytes(), 0
    for _ in range(60):
        data, start = bytearray(original), rng.randrange(len(original))
        token = rng.choice(
            [b"\n", b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff", b"\0\0\0\0", b"x", b""]
        )
        data[start : start + rng.choice([len(token), len(token), 30])] = token
        path.write_bytes(data)
        try:
            assert sf.read(path, top=truth)[0].shape[1:] == (12, 3)
        except ValueError as error:
            assert str(error).startswith(str(path))
            rejected_count += 1
    assert rejected_count


@pytest.mark.parametrize(("suffix", "offset"), [("xtc", 52), ("xtc", 84), ("xtc", 88), ("trr", 32)])
def test_read_names_frame_with_damaged_header(tmp_path, suffix, offset):
    truth, path = build_peptide(), tmp_path / f"a.{suffix}"
    start = save_trajectory(truth[:3], path).stat().st_size + offset
    data = bytearray(save_trajectory(truth, path).read_bytes())
    data[start : start + 4] = b"\x7f\xff\xff\xff"
    path.write_bytes(data)
    with pytest.raises(ValueError, match="frame 3: the file is damaged"):
        sf.read(path, top=truth)


def test_read_decompresses_text_but_not_binary_formats(tmp_path):
    truth = build_peptide()
    for suffix in ("gro", "xtc"):
        data = save_trajectory(truth, tmp_path / f"a.{suffix}").read_bytes()
        (tmp_path / f"a.{suffix}.bz2").write_bytes(bz2.compress(data))
    assert_allclose(sf.read(tmp_path / "a.gro.bz2")[0], truth.xyz, atol=6e-4)
    with pytest.raises(ValueError, match="decompress it first"):
        sf.read(tmp_path / "a.xtc.bz2", top=truth)


def test_trr_skips_frames_without_positions_in_double_precision(tmp_path):
    xyz = np.random.default_rng(0).normal(size=(6, 4, 3))
    with open(tmp_path / "a.trr", "wb") as file:
        for index, frame in enumerate(xyz):
            sizes = [0] * 7 + ([96, 0, 0] if index % 2 == 0 else [0, 96, 0])
            file.write(struct.pack(">3i12s13i", 1993, 13, 12, b"GMX_trn_file", *sizes, 4, index, 0))
            file.write(struct.pack(">2d", index, 0) + frame.astype(">f8").tobytes())
    assert_array_equal(decode_file(tmp_path / "a.trr", 4).xyz, xyz[::2].astype(np.float32))


def write_dcd(path, xyz, cell=None, version=24, order="<", marker="i", free=None, title=b""):
    """The header always claims 500 frames, saved every 50 steps of 2 fs."""
    fixed_count = 0 if free is None else xyz.shape[1] - len(free)
    control = [500, 0, 50, *[0] * 5, fixed_count, 0.002 / 0.04888821, cell is not None, *[0] * 8]
    records = [
        b"CORD" + struct.pack(f"{order}9if10i", *control, version),
        struct.pack(f"{order}i80s", 1, title),
        struct.pack(f"{order}i", xyz.shape[1]),
    ]
    records += [] if free is None else [np.array(np.add(free, 1), f"{order}i4").tobytes()]
    for index, frame in enumerate(xyz):
        records += [] if cell is None else [np.array(cell, f"{order}f8").tobytes()]
        frame = frame[free] if index and free else frame
        records += [(10 * axis).astype(f"{order}f4").tobytes() for axis in frame.T]
    markers = [struct.pack(order + marker, len(record)) for record in records]
    path.write_bytes(b"".join(m + record + m for m, record in zip(markers, records, strict=True)))
    return path


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("marker", "iq")
@pytest.mark.parametrize("free", [None, [1, 4, 5]])
def test_dcd_layout_variants_decode_despite_stale_frame_count(tmp_path, order, marker, free):
    truth = build_peptide(n_frames=5, n_residues=2)
    fixed = [] if free is None else [0, 2, 3]
    truth.xyz[:, fixed] = truth.xyz[0, fixed]
    path = write_dcd(tmp_path / "a.dcd", truth.xyz, order=order, marker=marker, free=free)
    assert_allclose(sf.read(path, top=truth, select=[0, 4])[0], truth.xyz[:, [0, 4]], atol=1e-6)


@pytest.mark.parametrize("angles", [(90, 90, 90), (60, 60, 90), (109.47,) * 3, (89.5, 90.2, 90.4)])
@pytest.mark.parametrize("convention", ["matrix", "cosines", "degrees"])
def test_dcd_cell_conventions_give_same_metric(tmp_path, angles, convention):
    vectors = add_box(build_peptide(1), angles, length=5).unitcell_vectors[0].astype(float)
    metric = vectors @ vectors.T
    if convention == "matrix":
        values, axes = np.linalg.eigh(100 * metric)
        cell = (axes * np.sqrt(values) @ axes.T)[np.tril_indices(3)]
    else:
        alpha, beta, gamma = np.cos(np.radians(angles)) if convention == "cosines" else angles
        cell = [50, gamma, 50, beta, alpha, 50]
    version = 36 if convention == "matrix" else 24
    path = write_dcd(tmp_path / "a.dcd", np.zeros((1, 2, 3)), cell, version)
    box = decode_file(path, 2).boxes.reshape(3, 3)
    assert_allclose(box @ box.T, metric, atol=1e-3)


def test_dcd_time_step_comes_only_from_writers_that_state_it(tmp_path):
    truth = build_peptide()
    for title, expected in ((b"Created by OpenMM", 0.1), (b"Created by DCD plugin", None)):
        path = write_dcd(tmp_path / "a.dcd", truth.xyz, title=title)
        assert sf.Files(path, top=truth).time_step == expected


def test_netcdf_without_time_is_one_trajectory_with_scaled_coordinates(tmp_path):
    truth = build_peptide()
    with netcdf_file(tmp_path / "a.nc", "w") as file:
        for name, length in (("frame", None), ("atom", 18), ("spatial", 3)):
            file.createDimension(name, length)
        variable = file.createVariable("coordinates", "d", ("frame", "atom", "spatial"))
        variable[:], variable.units, variable.scale_factor = 5 * truth.xyz, "angstrom", 2.0
    runs = sf.read(tmp_path / "a.nc", top=truth)
    assert_allclose(runs[0], truth.xyz, atol=1e-6)
    assert (len(runs), runs.time_step, runs.time_unit) == (1, None, None)


def test_mdcrd_takes_box_angle_from_amber_topology(tmp_path):
    sections = {
        "POINTERS": ("10I8", "".join(f"{n:8d}" for n in [3, 1, *[0] * 8]) + f"\n{0:8d}{3:8d}"),
        "ATOM_NAME": ("20a4", "K   I   F   "),
        "RESIDUE_LABEL": ("20a4", "K   I   F   "),
        "RESIDUE_POINTER": ("10I8", f"{1:8d}{2:8d}{3:8d}"),
        "BONDS_INC_HYDROGEN": ("10I8", ""),
        "BONDS_WITHOUT_HYDROGEN": ("10I8", ""),
        "BOX_DIMENSIONS": ("5E16.8", "".join(f"{x:16.8E}" for x in (109.471219, 30, 30, 30))),
    }
    text = "".join(f"%FLAG {flag}\n%FORMAT({f})\n{rows}\n" for flag, (f, rows) in sections.items())
    (tmp_path / "a.top.bz2").write_bytes(bz2.compress(f"%VERSION V1\n{text}".encode()))
    truth = add_box(build_peptide(n_residues=1), [109.471219] * 3)
    truth.xyz = np.random.default_rng(0).uniform(0, 3, truth.xyz.shape)
    rows = [[*frame.ravel(), 3, 3, 3] for frame in truth.xyz]
    frames = [
        "%8.3f" * 9 % tuple(row[:9]) + "\n" + "%8.3f" * 3 % tuple(row[9:])
        for row in 10 * np.array(rows)
    ]
    (tmp_path / "a.mdcrd").write_text("\n".join(["title", *frames, ""]))
    actual = read_features(sf.Files(tmp_path / "a.mdcrd", top=tmp_path / "a.top.bz2"))
    assert_allclose(actual, mdtraj.compute_distances(truth, [[0, 1], [0, 2], [1, 2]]), atol=1e-3)


def test_mdtraj_hdf5_supplies_topology_and_times(tmp_path):
    truth = build_peptide()
    broken = wrap_trajectory(truth)
    with warnings.catch_warnings(action="ignore"):
        content = mdtraj.formats.HDF5TrajectoryFile.convert_topology_to_dict(truth.topology)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs["conventions"] = np.bytes_("Pande")
        file["topology"] = np.array([json.dumps(content)], "S")
        file["coordinates"], file["time"] = broken.xyz, truth.time
        file["cell_lengths"], file["cell_angles"] = broken.unitcell_lengths, broken.unitcell_angles
        file["coordinates"].attrs["units"] = np.bytes_("nanometers")
    runs = sf.read(tmp_path / "a.h5", stride=3)
    assert_allclose(subtract_first_atom(runs[0]), subtract_first_atom(truth.xyz[::3]), atol=1e-5)
    assert (runs.topology, runs.time_step) == (truth.topology, 6)


@pytest.mark.parametrize("columns", ["x y z", "xs ys zs", "xsu ysu zsu", "xu yu zu"])
@pytest.mark.parametrize("is_general", [False, True])
def test_lammps_dump_scales_and_sorts_atoms(tmp_path, columns, is_general):
    origin, vectors = np.array([-3.0, 1, 2]), np.array([[30.0, 0, 0], [5, 40, 0], [-4, 6, 50]])
    fractions = np.random.default_rng(0).random((4, 3))
    values = fractions if "s" in columns else origin + fractions @ vectors
    box = "xy xz yz pp pp pp\n-7 32 5\n1 47 -4\n2 52 6"
    box = "abc origin pp pp pp\n30 0 0 -3\n5 40 0 1\n-4 6 50 2" if is_general else box
    rows = "".join(f"Ar {' '.join(map(str, values[i]))} {10 * i + 5}\n" for i in (2, 0, 3, 1))
    (tmp_path / "a.lammpstrj").write_text(
        "ITEM: UNITS\nnano\nITEM: TIME\n0.5\nITEM: TIMESTEP\n100\nITEM: NUMBER OF ATOMS\n4\n"
        f"ITEM: BOX BOUNDS {box}\nITEM: ATOMS element {columns} id\n{rows}"
    )
    frames = decode_file(tmp_path / "a.lammpstrj", 4)
    assert_allclose(frames.xyz[0], origin + fractions @ vectors, rtol=1e-6)
    assert_allclose(frames.boxes[0], vectors.ravel())


def test_pdb_models_have_own_boxes_and_gromacs_times(tmp_path):
    truth, models = build_peptide(n_frames=6), []
    for index, time in enumerate([0, 5, 10, 0, 5, 10]):
        frame = wrap_trajectory(truth[index], length=2 + index / 10)
        text = save_trajectory(frame, tmp_path / "frame.pdb").read_text()
        models.append(f"TITLE     Protein t= {time:9.5f} step= {500 * time}\n{text}")
    (tmp_path / "a.pdb").write_text("".join(models))
    runs = sf.read(tmp_path / "a.pdb")
    assert ([len(run) for run in runs], runs.time_step) == ([3, 3], 5)
    assert_allclose(subtract_first_atom(np.vstack(runs)), subtract_first_atom(truth.xyz), atol=1e-3)
