"""Files that simulation programs wrote, compared with numpy.loadtxt on given columns."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import specfast as sf

# File: the data's cells within a row, the trajectories' lengths, and the time step.
FILES = {
    "xvg/angle_dihedral.xvg": ([1], [501], 0.2),
    "xvg/energies.xvg": ([1, 2], [501], 0.2),
    "xvg/gyrate_4legends.xvg": ([1, 2, 3, 4], [4001], 10),
    "xvg/rama_ala2.xvg": ([0, 1], [51], None),
    "xvg/rgyr_noheader.xvg": ([1, 2, 3, 4], [11], 10),
    "plumed/COLVAR_muller": (range(1, 11), [2001], 1),
    "plumed/BIAS_ala2": ([1, 2, 3], [1299], 1),
    "plumed/COLVAR_restart": ([1, 2, 3, 4], [201], 1),
    "plumed/COLVAR_restart_time_overlap": (range(1, 6), [21, 16], 1),
    "cpptraj/PhiPsi.dat": ([0, 1], [213], None),
    "cpptraj/dist.dat": ([1, 2, 3], [101], None),
    "cpptraj/rgyr.dat": ([1, 2], [50], None),
    "colvars/dihedral.colvars.traj": ([1, 2], [21], 1),
    "colvars/dihedral.restart.colvars.traj": ([1, 2], [21], 1),
    "colvars/vector.colvars.traj": ([2, 4, 6, 9, 11, 13], [21], 1),
    "openmm/statistics_short.csv": (range(1, 7), [10], 200),
    "openmm/statistics_production.csv": (range(1, 7), [500], 2000),
    "openmm/ala2_tabs_progress.log.gz": ([3, 4], [9999], 1),
}


@pytest.mark.parametrize("name", FILES)
def test_real_file_matches_loadtxt(data_dir, name):
    cells, lengths, time_step = FILES[name]
    path = data_dir / "formats" / name
    delimiter = "," if name.endswith(".csv") else None
    expected = np.loadtxt(path, comments=["#", "@"], delimiter=delimiter, usecols=cells, ndmin=2)
    runs = sf.read(path)
    np.testing.assert_allclose(np.concatenate(runs), expected, rtol=1e-15)
    assert [len(run) for run in runs] == lengths
    assert runs.time_step == time_step


def test_real_files_state_periods_and_names(data_dir):
    directory = data_dir / "formats"
    assert sf.read(directory / "xvg/angle_dihedral.xvg").period == (360,)
    assert sf.read(directory / "xvg/rama_ala2.xvg").period == (360, 360)
    assert sf.read(directory / "xvg/gyrate_4legends.xvg").names == ("Rg", "RgX", "RgY", "RgZ")
    assert sf.read(directory / "plumed/BIAS_ala2", "l_0").period == (2 * math.pi,)
    vector = sf.read(directory / "colvars/vector.colvars.traj", "one")
    assert vector.names == ("one.x", "one.y", "one.z")


def test_column_is_matched_when_the_fields_change(data_dir):
    runs = sf.read(data_dir / "formats/plumed/COLVAR_restart_fields_change", "md.bias")
    assert [run[-1, 0] for run in runs] == [3.651, 7.551]


def test_appended_restart_counts_the_shared_step_once(data_dir, tmp_path):
    parts = sorted((data_dir / "formats/colvars").glob("dihedral*"))
    joined = tmp_path / "joined.colvars.traj"
    joined.write_bytes(b"".join(part.read_bytes() for part in parts))
    (steps,) = sf.read(joined, "step")
    assert_array_equal(steps[:, 0], np.arange(41))
