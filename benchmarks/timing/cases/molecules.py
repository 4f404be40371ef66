"""Molecular files, decoding included, beside MDTraj. The files are in the page cache."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import specfast as sf
from benchmarks.timing.cases import BenchmarkPair, register_case

# Leucine in GROMACS order, as (name, index of the bonded earlier atom). N follows the previous C.
LEUCINE = (
    *(("N", -2), ("H", 0), ("CA", 0), ("HA", 2), ("CB", 2), ("HB2", 4), ("HB3", 4), ("CG", 4)),
    *(("HG", 7), ("CD1", 7), ("HD11", 9), ("HD12", 9), ("HD13", 9), ("CD2", 7), ("HD21", 13)),
    *(("HD22", 13), ("HD23", 13), ("C", 2), ("O", 17)),
)
WATER = {"O": (0, 0, 0), "H1": (0.096, 0, 0), "H2": (-0.024, 0.093, 0)}


def build_protein(frame_count, residue_count, water_count=0):
    """Polyleucine at the density of a folded protein, with slow collective motions, in water."""
    import mdtraj
    from scipy.signal import lfilter

    rng, topology = np.random.default_rng(0), mdtraj.Topology()
    chain, positions, radius = topology.add_chain(), [], 0.33 * residue_count ** (1 / 3)
    for _ in range(residue_count):
        residue, first = topology.add_residue("LEU", chain), len(positions)
        for name, parent in LEUCINE:
            topology.add_atom(name, mdtraj.element.get_by_symbol(name[0]), residue)
            origin = positions[first + parent] if positions else np.zeros(3)
            step = rng.normal(size=3) - origin * (np.linalg.norm(origin) > radius)
            length = 0.11 if name[0] == "H" else 0.15
            positions.append(origin + length * step / np.linalg.norm(step))
    positions = np.array(positions, np.float32)
    phases = positions @ rng.normal(0, 1.5, (3, 8)) + rng.uniform(0, 6, 8)
    modes = np.sin(phases).T[:, :, None] * rng.normal(0, 0.04, (8, 1, 3))
    amplitudes = lfilter([0.3], [1, -0.95], rng.normal(size=(frame_count, 8)), axis=0)
    xyz = positions + np.tensordot(amplitudes.astype(np.float32), modes.astype(np.float32), 1)
    xyz += rng.standard_normal(xyz.shape, np.float32) / 200
    chain, length = topology.add_chain(), 2 * radius + 3
    for _ in range(water_count):
        residue = topology.add_residue("HOH", chain)
        for name in WATER:
            topology.add_atom(name, mdtraj.element.get_by_symbol(name[0]), residue)
    topology.create_standard_bonds()
    water = rng.random((frame_count, water_count, 1, 3), np.float32) * length
    water = (water + np.array(list(WATER.values()), np.float32)).reshape(frame_count, -1, 3)
    lengths, angles = np.full((frame_count, 3), length), np.full((frame_count, 3), 90)
    xyz = np.hstack([xyz + np.float32(length / 2), water])
    return mdtraj.Trajectory(xyz, topology, np.arange(frame_count), lengths, angles)


class TrajectoryFiles:
    """`file_count` copies of `trajectory`, which exist as long as this object does."""

    def __init__(self, trajectory, file_count, suffix=".xtc"):
        self._directory = tempfile.TemporaryDirectory()
        self.topology = trajectory.topology
        self.paths = [str(Path(self._directory.name, f"{i}{suffix}")) for i in range(file_count)]
        trajectory.save(self.paths[0])
        for path in self.paths[1:]:
            Path(path).write_bytes(Path(self.paths[0]).read_bytes())

    def open(self, **options):
        return sf.Files(self.paths, top=self.topology, **options)

    def read_features(self, **options):
        return np.concatenate([frames for frames, _ in self.open(**options).pieces()])

    def load_with_mdtraj(self, atom_indices=None):
        import mdtraj

        return mdtraj.load(self.paths, top=self.topology, atom_indices=atom_indices)


def compute_max_difference(ours, baseline):
    return float(np.abs(np.subtract(ours, baseline)).max())


def prepare_positions(suffix):
    files = TrajectoryFiles(build_protein(1000, 100), 8, suffix)
    return BenchmarkPair(
        lambda: files.open().read(),
        files.load_with_mdtraj,
        lambda runs, trajectory: compute_max_difference(np.vstack(runs), trajectory.xyz),
    )


for _suffix in ("xtc", "dcd"):
    register_case(
        f"{_suffix}-positions",
        f"{_suffix.upper()} to whole molecules, 8,000 frames of 1,900 atoms",
        baseline="mdtraj.load",
        target=2,
    )(partial(prepare_positions, f".{_suffix}"))


def prepare_torsions(frame_count, residue_count, water_count, file_count):
    import mdtraj

    files = TrajectoryFiles(build_protein(frame_count, residue_count, water_count), file_count)
    backbone = files.topology.select("name N CA C")

    def baseline():
        trajectory = files.load_with_mdtraj(backbone)
        angles = [
            f(trajectory, periodic=False)[1] for f in (mdtraj.compute_psi, mdtraj.compute_phi)
        ]
        return np.stack(angles, axis=2).reshape(len(trajectory), -1)

    return BenchmarkPair(
        files.read_features, baseline, lambda a, b: compute_max_difference(np.sin(a), np.sin(b))
    )


for _name, _description, _shape in (
    ("peptide", "200 files of 1,000 frames, 6 residues", (1000, 6, 0, 200)),
    ("solvated", "2,000 frames, 100 residues in 6,000 waters", (250, 100, 6000, 8)),
):
    register_case(
        f"xtc-torsions-{_name}",
        f"XTC to backbone torsions, {_description}",
        baseline="mdtraj.load, compute_phi, compute_psi",
        target=2,
    )(partial(prepare_torsions, *_shape))


@register_case(
    "xtc-contacts-500-residues",
    "XTC to contacts, choice of pairs included, 2,000 frames of 500 residues",
    baseline="mdtraj.load, compute_contacts for the given pairs",
    target=2,
)
def prepare_contacts():
    import mdtraj

    files = TrajectoryFiles(build_protein(500, 500), 4)
    names = files.open(features="contacts").names
    pairs = [list(map(int, name.removeprefix("contact LEU").split("-LEU"))) for name in names]

    def baseline():
        distances = mdtraj.compute_contacts(files.load_with_mdtraj(), pairs, periodic=False)[0]
        return 1 / (1 + (distances / 0.45) ** 6)

    ours = partial(files.read_features, features="contacts")
    return BenchmarkPair(ours, baseline, compute_max_difference)


def prepare_fit(frame_count, file_count):
    from mdtraj.formats import XTCTrajectoryFile

    protein = build_protein(1000, 20)
    files = TrajectoryFiles(protein, file_count)
    # A long file repeats these frames, which bounds the memory of the preparation.
    with XTCTrajectoryFile(files.paths[0], "w") as file:
        for first in range(0, frame_count, len(protein)):
            file.write(protein.xyz, np.float32(first + protein.time), box=protein.unitcell_vectors)
    # Otherwise the kernel writes the files back during the first timing, on one of its cores.
    os.sync()

    def fit(n_jobs):
        return sf.BinlessOOM(lag=5, n_jobs=n_jobs).fit(files.open(n_jobs=n_jobs))

    return BenchmarkPair(partial(fit, None), partial(fit, 1))


for _name, _shape in (("many-files", (1000, 200)), ("one-file", (200_000, 1))):
    register_case(
        f"xtc-fit-threads-{_name}",
        f"BinlessOOM.fit from {_shape[1]} x {_shape[0]:,} XTC frames of 20 residues",
        baseline="specfast with n_jobs=1",
        target=1.7,
    )(partial(prepare_fit, *_shape))
