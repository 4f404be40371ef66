"""Trajectory formats behind one interface, `base.TrajectoryFile`.

The common formats are decoded here, because MDTraj's readers hold the GIL, trust the sizes in a
damaged file, drop an incomplete frame silently, and load PDB and GRO files whole.
"""

from specfast.io.molecular.formats.amber import Hdf5File, NetcdfFile
from specfast.io.molecular.formats.base import TrajectoryFile
from specfast.io.molecular.formats.dcd import DcdFile
from specfast.io.molecular.formats.delegated import MDTRAJ_SUFFIXES, MdtrajFile
from specfast.io.molecular.formats.gromacs import TrrFile, XtcFile
from specfast.io.molecular.formats.text import (
    GroFile,
    LammpsFile,
    MdcrdFile,
    PdbFile,
    TextFile,
    XyzFile,
)
from specfast.io.paths import COMPRESSION_SUFFIXES, get_suffix

_FILE_TYPES: dict[str, type[TrajectoryFile]] = {
    ".xtc": XtcFile,
    ".trr": TrrFile,
    ".dcd": DcdFile,
    **dict.fromkeys((".nc", ".ncdf", ".netcdf"), NetcdfFile),
    **dict.fromkeys((".h5", ".hdf5"), Hdf5File),
    ".gro": GroFile,
    ".pdb": PdbFile,
    ".xyz": XyzFile,
    ".lammpstrj": LammpsFile,
    **dict.fromkeys((".crd", ".mdcrd"), MdcrdFile),
    **dict.fromkeys(MDTRAJ_SUFFIXES, MdtrajFile),
}
SUFFIXES = frozenset(_FILE_TYPES)
_GZIP_SUFFIXES = (".cif.gz", ".mmcif.gz", ".pdbx.gz")

_TYPES_BY_MAGIC: dict[bytes, type[TrajectoryFile]] = {b"CDF": NetcdfFile, b"\x89HD": Hdf5File}


def open_trajectory(
    path: str, atom_count: int, allow_truncated: bool, box_angle: float = 90.0
) -> TrajectoryFile:
    """`box_angle` is for formats that store only the lengths of the box."""
    suffix = get_suffix(path)
    file_type = _FILE_TYPES[suffix]
    is_compressed = path.lower().endswith(COMPRESSION_SUFFIXES)
    if is_compressed and not (issubclass(file_type, TextFile) or path.endswith(_GZIP_SUFFIXES)):
        raise ValueError(f"a {suffix} file cannot be read while compressed; decompress it first")
    if file_type in (NetcdfFile, MdcrdFile) and not is_compressed:
        # AMBER's default output name is mdcrd, also for NetCDF.
        with open(path, "rb") as stream:
            file_type = _TYPES_BY_MAGIC.get(stream.read(3), file_type)
    file = file_type(path, atom_count, allow_truncated)
    if isinstance(file, MdcrdFile):
        file.box_angle = box_angle
    return file
