"""Loads topologies and selects atoms."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from functools import lru_cache
from io import BufferedIOBase
from itertools import dropwhile, islice
from typing import Any

import numpy as np

from specfast._errors import ParameterHint, add_hint, import_extra
from specfast.io.molecular.formats.text import iterate_lines
from specfast.io.molecular.universe import convert_topology, get_element
from specfast.io.paths import get_suffix, open_decompressed

type Selection = str | tuple[int, ...] | None

_HDF5_SUFFIXES = (".h5", ".hdf5")
_TEXT_SUFFIXES = (".pdb", ".gro", ".prmtop", ".psf")
_SUFFIXES_WITH_TOPOLOGY = (
    *(".pdb", ".pdbx", ".cif", ".mmcif", ".gro", ".mol2", ".arc", ".gsd", ".lh5"),
    *_HDF5_SUFFIXES,
)
# Hydrogens and virtual sites, among atoms of unknown element. The rest are coarse-grained beads.
_LIGHT_ATOM_NAME = re.compile(r"\d*H|M[WCN]|LP|EP")
_WATER_NAMES = ("W", "WF", "PW", "SPC", "SPCE", "TIP3P", "TIP4P", "TIP5", "T3P", "T4P", "OPC")


class System:
    """An `mdtraj.Topology` with its contents as arrays."""

    def __init__(self, topology: Any, box_angle: float = 90.0) -> None:
        self.topology = topology
        self.box_angle = box_angle
        self.residues = residues = sorted(topology.residues, key=lambda residue: residue.index)
        atoms = sorted(topology.atoms, key=lambda atom: atom.index)
        if not atoms:
            raise ValueError("the topology has no atoms")
        self.atom_count = len(atoms)
        self.atom_names = np.array([atom.name for atom in atoms], str)
        self.is_heavy = np.array([_is_heavy(atom) for atom in atoms])
        # The residue of each atom, and the chain of each residue.
        self.atom_residues = np.array([atom.residue.index for atom in atoms])
        self.residue_chains = np.array([residue.chain.index for residue in residues])
        self.residue_names = np.array([residue.name for residue in residues], str)
        self.is_water = np.array([r.is_water or r.name in _WATER_NAMES for r in residues])
        self.is_protein = np.array([residue.is_protein for residue in residues])
        self.bonds = np.array([(a.index, b.index) for a, b in topology.bonds], int).reshape(-1, 2)

    def find_atoms(self, *names: str) -> np.ndarray:
        """For each residue, its first atom with one of `names`, or -1."""
        return self.find_first_atoms(np.flatnonzero(np.isin(self.atom_names, names)))

    def find_first_atoms(self, atoms: np.ndarray) -> np.ndarray:
        """For each residue, its first atom among the ascending `atoms`, or -1."""
        result = np.full(len(self.residues), -1)
        residues, first = np.unique(self.atom_residues[atoms], return_index=True)
        result[residues] = atoms[first]
        return result


def _is_heavy(atom: Any) -> bool:
    atomic_number = getattr(atom.element, "atomic_number", 0)
    return atomic_number > 1 if atomic_number else not _LIGHT_ATOM_NAME.match(atom.name)


def select_atoms(topology: Any, select: Selection) -> np.ndarray:
    """The ascending indices of the atoms in `select`."""
    if select is None:
        return np.arange(topology.n_atoms)
    if isinstance(select, str):
        try:
            atoms = topology.select(select)
        except Exception as error:
            raise ValueError(f"MDTraj does not understand the selection {select!r}") from error
    else:
        atoms = np.array(select, int)
        if np.any(np.diff(atoms) <= 0) or np.any((atoms < 0) | (atoms >= topology.n_atoms)):
            raise ValueError(f"atom indices must ascend, from 0 to {topology.n_atoms - 1}")
    if len(atoms) == 0:
        raise ValueError(f"the selection {select!r} matches no atom")
    return atoms


def load_system(top: Any, trajectory_path: str | None = None) -> System:
    """As `load_topology`. The result for a file is cached, and must not be modified."""
    top = _resolve_top(top, trajectory_path)
    if not isinstance(top, str):
        return System(load_topology(top))
    status = os.stat(top)
    return _load_system_file(top, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=2)
def _load_system_file(path: str, _version: object) -> System:
    # Parsing takes seconds for a solvated protein, and each pass over the files needs the result.
    return System(load_topology(path), _read_box_angle(path))


def _get_topology_suffix(path: str) -> str:
    """AMBER topologies have many suffixes, among them the .top of GROMACS."""
    with open_decompressed(path) as stream:
        return ".prmtop" if stream.read(8) == b"%VERSION" else get_suffix(path)


def _read_box_angle(path: str) -> float:
    if _get_topology_suffix(path) == ".prmtop":
        with open_decompressed(path) as stream:
            lines = dropwhile(lambda line: not line.startswith(b"%FLAG BOX_DIMENSIONS"), stream)
            for line in lines:
                if not line.startswith(b"%"):
                    return float(line[:16])
    return 90.0


def load_topology(top: Any, trajectory_path: str | None = None) -> Any:
    """The `mdtraj.Topology` of `top`, or else the one in the file at `trajectory_path`."""
    mdtraj = import_extra("mdtraj", "mdtraj")
    top = _resolve_top(top, trajectory_path)
    if isinstance(top, mdtraj.Topology | mdtraj.Trajectory):
        return getattr(top, "topology", top)
    if hasattr(top, "universe"):
        return convert_topology(top.universe)
    if not isinstance(top, str):
        raise TypeError(f"top must be a path or an mdtraj.Topology, not {type(top).__name__}")
    try:
        suffix = _get_topology_suffix(top)
        if suffix == ".tpr":
            return convert_topology(import_extra("MDAnalysis", "mdanalysis").Universe(top))
        if suffix in _HDF5_SUFFIXES:
            return _load_hdf5_topology(top)
        if suffix not in _TEXT_SUFFIXES:
            return mdtraj.load_topology(top)
        # MDTraj would load every frame, and decompresses only some formats.
        with open_decompressed(top) as stream, tempfile.NamedTemporaryFile(suffix=suffix) as copy:
            copy.writelines(_select_topology_lines(stream, suffix))
            copy.flush()
            return mdtraj.load_topology(copy.name)
    except ImportError, MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"cannot read the topology {top} ({error})") from error


def _resolve_top(top: Any, trajectory_path: str | None) -> Any:
    """`top`, with a path as an absolute string."""
    if top is None and trajectory_path is not None:
        if (suffix := get_suffix(trajectory_path)) not in _SUFFIXES_WITH_TOPOLOGY:
            error = ValueError(f"a {suffix} file does not name its atoms")
            raise add_hint(error, ParameterHint("top", ..., "to give a topology"))
        top = trajectory_path
    if not isinstance(top, str | os.PathLike):
        return top
    path = os.path.abspath(os.path.expanduser(top))
    if not os.path.isfile(path):
        raise FileNotFoundError(f"there is no topology file {top}")
    return path


def _select_topology_lines(stream: BufferedIOBase, suffix: str) -> Iterator[bytes]:
    """The lines of a text file, without any frame after the first."""
    lines = iterate_lines(stream)
    if suffix == ".gro":
        _, count_line = islice(lines, 2)
        yield from (b"title\n", count_line, *islice(lines, int(count_line) + 1))
    elif suffix == ".pdb":
        has_atoms = is_complete = False
        for line in lines:
            is_atom = line.startswith((b"ATOM", b"HETATM"))
            is_complete |= has_atoms and line.startswith((b"END", b"MODEL"))
            has_atoms |= is_atom
            is_first_model = not is_complete and (is_atom or line.startswith(b"TER"))
            if is_first_model or line.startswith(b"CONECT"):
                yield line
    else:
        yield from lines


def _load_hdf5_topology(path: str) -> Any:
    """MDTraj's own reader requires PyTables."""
    with import_extra("h5py", "hdf5").File(path, "r") as file:
        content = json.loads(file["topology"][0])
    topology = import_extra("mdtraj", "mdtraj").Topology()
    for chain_fields in content["chains"]:
        chain = topology.add_chain(chain_fields.get("chain_id"))
        for fields in chain_fields["residues"]:
            residue = topology.add_residue(
                fields["name"], chain, fields.get("resSeq"), fields.get("segmentID", "")
            )
            for atom in fields["atoms"]:
                topology.add_atom(atom["name"], get_element(atom["element"]), residue)
    for pair in content["bonds"]:
        topology.add_bond(*map(topology.atom, pair))
    return topology
