"""Each format as its program writes it, and the containers that tables are stored in."""

import bz2
import gzip
import lzma
import math
from compression import zstd

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specfast as sf
from tests.io.support import collect_runs, convert_to_lists, format_rows

VALUES = np.random.default_rng(0).normal(size=(40, 3)).round(4)
TIMES = 0.5 * np.arange(40)
TABLE = pd.DataFrame({"Time (µs)": TIMES, "phi (°)": VALUES[:, 0], "x": VALUES[:, 1]})
LAMMPS_PREAMBLE = "LAMMPS (29 Aug 2024)\nunits real\nlattice fcc 5.3\n  1 by 1 by 1 MPI grid\n"
MEMORY_LINE = "Per MPI rank memory allocation (min/avg/max) = 3.3 | 3.3 | 3.3 Mbytes\n"
LOOP_LINE = "Loop time of 4.2 on 1 procs for 100 steps with 864 atoms\n\n99.8% CPU use\n"


def assert_equals_table(runs):
    assert_array_equal(runs, [VALUES[:, :2]])
    assert (runs.names, runs.period) == (("phi (°)", "x"), (360, None))
    assert (runs.time_step, runs.time_unit) == (0.5, "µs")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_encodings_give_the_same_table(write_file, encoding):
    assert_equals_table(sf.read(write_file(TABLE.to_csv(index=False).encode(encoding))))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_mark_does_not_hide_the_first_row(write_file, encoding):
    assert_array_equal(sf.read(write_file(format_rows(VALUES).encode(encoding))), [VALUES])
    assert convert_to_lists(sf.read(write_file("2\n3\n".encode(encoding)))) == [[[2], [3]]]


def test_utf8_is_preferred_where_other_encodings_also_decode(write_file):
    assert convert_to_lists(sf.read(write_file("run,x\na,−0.5\na,−1.5\n"))) == [[[-0.5], [-1.5]]]


@pytest.mark.parametrize(
    ("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("ZST", zstd)]
)
def test_compressed_text_is_read_and_corruption_is_reported(tmp_path, suffix, module):
    data, path = module.compress(TABLE.to_csv(index=False).encode()), tmp_path / f"a.csv.{suffix}"
    path.write_bytes(data)
    assert_equals_table(sf.read(path))
    path.write_bytes(data[:-9])
    with pytest.raises(ValueError, match="allow_truncated=True"):
        sf.read(path)
    path.write_bytes(data[:12] + bytes(len(data)))
    with pytest.raises(ValueError, match=rf"a\.csv\.{suffix}: "):
        sf.read(path)


def test_parquet_gives_the_same_table(tmp_path):
    for frame in (TABLE, TABLE.set_index("Time (µs)"), TABLE.convert_dtypes()):
        frame.to_parquet(tmp_path / "a.parquet")
        assert_equals_table(sf.read(tmp_path / "a.parquet"))
    (tmp_path / "b.parquet").write_bytes(b"PAR1")
    with pytest.raises(ValueError, match="Parquet file cannot be read"):
        sf.read(tmp_path / "b.parquet")


@pytest.mark.parametrize("keys", [None, list("abcd")])
def test_parquet_runs_do_not_depend_on_batches(tmp_path, monkeypatch, keys):
    monkeypatch.setattr("specfast.io.dataframes.CHUNK_BYTES", 1)
    runs = [VALUES[:32], VALUES, VALUES[:9], VALUES]
    frames = [pd.DataFrame(run, columns=list("xyz")) for run in runs]
    pd.concat(frames, keys=keys).to_parquet(tmp_path / "a.parquet")
    assert convert_to_lists(sf.read(tmp_path / "a.parquet")) == convert_to_lists(runs)


def test_spreadsheet_gives_the_table_of_its_only_numeric_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as writer:
        pd.DataFrame({"Notes": ["measured in May"]}).to_excel(writer, sheet_name="a", index=False)
        TABLE.to_excel(writer, sheet_name="data", index=False, startrow=2, startcol=0)
    assert_equals_table(sf.read(path))
    with pd.ExcelWriter(path, mode="a") as writer:
        (2 * TABLE).to_excel(writer, sheet_name="doubled")
    with pytest.raises(ValueError, match=r"2 of the sheets .*key="):
        sf.read(path)
    assert_array_equal(sf.read(path, key="doubled"), [2 * VALUES[:, :2]])


def format_set(index, times=TIMES):
    return format_rows(np.c_[times, VALUES[: len(times), index]])


@pytest.mark.parametrize(
    "template",
    [
        '@ with g{i}\n@ xaxis label "Time (ps)"\n@ yaxis label "{name}"\n{rows}&\n',
        '@with g0\n@ xaxis label "Time (ps)"\n@ s{i} legend "{name}"\n@target G0.S{i}\n{rows}',
    ],
)
def test_grace_sets_with_different_names_are_columns(write_file, template):
    sets = [template.format(i=i, name=name, rows=format_set(i)) for i, name in enumerate("abc")]
    path = write_file("".join(sets), "a.xvg")
    runs = sf.read(path)
    assert_array_equal(runs, [VALUES])
    assert (runs.names, runs.time_step, runs.time_unit) == (("a", "b", "c"), 0.5, "ps")
    assert_array_equal(sf.read(path, ["c", "a"]), [VALUES[:, [2, 0]]])
    assert_array_equal(sf.read(path, runs="blocks"), VALUES.T[..., None])


def test_grace_sets_named_like_runs_are_runs(write_file):
    head = '@ yaxis label "RMSD (nm)"\n@ s0 legend "run 1"\n@ s1 legend "run 2"\n'
    text = head + format_set(0) + "&\n" + format_set(1, TIMES[:9])
    actual = collect_runs(sf.Files(write_file(text, "a.xvg")))
    assert convert_to_lists(actual) == convert_to_lists([VALUES[:, :1], VALUES[:9, 1:2]])
    with pytest.raises(ValueError, match="different names and different x values"):
        collect_runs(sf.Files(write_file(text.replace("run 2", "psi"), "a.xvg")))


def test_grace_sets_of_unknown_meaning_are_not_pooled(write_file):
    sets = ["".join(f"{t:10.4f} {x:10.5f}\n" for t, x in np.c_[TIMES, v]) for v in VALUES.T]
    with pytest.raises(ValueError, match="different eigenvectors"):
        collect_runs(sf.Files(write_file("\n".join(sets), "proj.xvg")))
    with pytest.raises(ValueError, match="columns change"):
        sf.read(write_file(f'@ s0 legend "a"\n{sets[0]}&\n@ s1 legend "b"\n{sets[1]}', "a.xvg"))


def test_xvg_states_microseconds_and_omits_error_bars(write_file):
    head = '@ xaxis label "Time (\\xm\\f{}s)"\n@ yaxis label "d (nm)"\n@TYPE xydy\n'
    runs = sf.read(write_file(head + format_rows(np.c_[TIMES, VALUES[:, :2]]), "a.xvg"))
    assert_array_equal(runs, [VALUES[:, :1]])
    assert (runs.time_unit, runs.schema.units) == ("µs", ("nm",))


@pytest.mark.parametrize(
    ("labels", "chain_count"),
    [(["ALA-2", "GLY-3"], 1), (["ALA-2", "GLY-3"], 3), (["ALA-2", "GLY-3", "ALA-2", "SER-3"], 1)],
)
def test_rama_chains_with_repeated_labels_are_columns(write_file, labels, chain_count):
    rng, labels = np.random.default_rng(0), labels * chain_count
    angles = rng.uniform(-180, 180, 2 * len(labels)) + rng.normal(0, 5, (200, 2 * len(labels)))
    rows = zip(angles.round(2).reshape(-1, 2), labels * 200, strict=True)
    body = "".join(f"{phi}  {psi}  {label}\n" for (phi, psi), label in rows)
    runs = sf.read(write_file('@ xaxis label "Phi"\n@ yaxis label "Psi"\n' + body, "rama.xvg"))
    assert_array_equal(runs, [angles.round(2)])
    assert len(set(runs.names)) == angles.shape[1]


def test_plumed_periods_come_only_from_set_lines(write_file):
    head = "#! FIELDS time t.1 m.x.2.1 gyr_rad\n#! SET min_t -pi\n#! SET max_t pi\n"
    head += "#! SET min_m.x 0\n#! SET max_m.x 3\n"
    path = write_file(head + format_rows(np.c_[TIMES, VALUES]))
    assert sf.Files(path).period == (2 * math.pi, 3, None)


def test_name_suffix_gives_a_period_only_to_angles(write_file):
    path = write_file("phi_rad,gyr_rad\n" + format_rows(VALUES[:, :2] + [0, 15], ","))
    assert sf.Files(path).period == (2 * math.pi, None)


@pytest.mark.parametrize(
    "header",
    [
        *(
            f"#! FIELDS time x {name}\n"
            for name in [
                "biasf",
                "logweight",
                "o.rct",
                "o.neff",
                "m.work",
                "m.maxbias",
                "r.force2",
                "s.x_cntr",
            ]
        ),
        "#! FIELDS time sigma_x height\n",
        "#       step x ref_x\n",
        "# step x r_x\n",
        "# step x E_harmonic1\n",
        '@ title "Pull Average force"\n',
        '@ title "Pull COM"\n',
        '@ s0 legend "Potential"\n@ s1 legend "COM Pull En."\n',
        f"{LAMMPS_PREAMBLE}fix 2 all spring/self 10.0\n{MEMORY_LINE}Time Temp Press\n",
    ],
)
def test_biased_file_is_rejected_unless_allowed(write_file, header):
    path = write_file(header + format_rows(np.c_[TIMES, VALUES[:, :2]]))
    with pytest.raises(ValueError, match=r"was biased.*allow_bias=True"):
        collect_runs(sf.Files(path))
    assert_array_equal(collect_runs(sf.Files(path, allow_bias=True)), [VALUES[:, :2]])


@pytest.mark.parametrize("header", ["#! FIELDS time d.min height\n", "# step r_OH ref_angle\n"])
def test_unbiased_file_with_similar_names_is_accepted(write_file, header):
    path = write_file(header + format_rows(np.c_[TIMES, VALUES[:, :2]]))
    assert_array_equal(collect_runs(sf.Files(path)), [VALUES[:, :2]])


def format_thermo_table(style, first, last, interval=100):
    rows = [(interval * i, *VALUES[i, :2], 0.1 * i) for i in range(first, last)]
    if style == "multi":
        template = "------------ Step {0:14} ----- CPU = {3} (sec) -----\nTemp = {1} Press = {2}\n"
        return MEMORY_LINE + "".join(template.format(*row) for row in rows) + LOOP_LINE
    if style == "yaml":
        body = "".join("  - [{}, {}, {}, {}, ]\n".format(*row) for row in rows)
        keywords = "---\nkeywords: ['Step', 'Temp', 'Press', 'CPU', ]\ndata:\n"
        return f"{MEMORY_LINE}{keywords}{body}...\n{LOOP_LINE}"
    lines = ["{:10d} {} {} {}\n".format(*row) for row in rows]
    lines.insert(3, "WARNING: Bond too long: 300 1 2 5.0\n")
    return f"{MEMORY_LINE}   Step   Temp   Press   CPU\n{''.join(lines)}{LOOP_LINE}"


@pytest.mark.parametrize("style", ["one", "multi", "yaml"])
def test_lammps_log_joins_runs_and_skips_minimization(write_file, style):
    minimization = "minimize 0 0 10 10\n" + format_thermo_table(style, 5, 12, 1)
    tables = format_thermo_table(style, 0, 21) + "run 1900\n" + format_thermo_table(style, 20, 40)
    path = write_file(LAMMPS_PREAMBLE + minimization + tables, "log.lammps")
    runs = sf.read(path)
    assert_array_equal(runs, [VALUES[:, :2]])
    assert (runs.names, runs.time_step, runs.time_unit) == (("Temp", "Press"), 100, "steps")
    assert_array_equal(sf.read(path, key=1), [VALUES[20:, :2]])


def test_lammps_log_errors_name_the_cause(write_file):
    with pytest.raises(ValueError, match="LAMMPS log has no thermo output"):
        sf.read(write_file(LAMMPS_PREAMBLE))
    tables = format_thermo_table("one", 0, 20) + format_thermo_table("one", 0, 10, 1000)
    with pytest.raises(ValueError, match=r"key=\.{3} to the index of one run"):
        sf.read(write_file(LAMMPS_PREAMBLE + tables))


def test_cp2k_energies_omit_step_and_timing(write_file):
    head = "#     Step Nr.      Time[fs]     Kin.[a.u.]     Cons Qty[a.u.]     UsedTime[s]\n"
    runs = sf.read(write_file(head + format_rows(np.c_[np.arange(40), TIMES, VALUES]), "a-1.ener"))
    assert_array_equal(runs, [VALUES[:, :2]])
    assert runs.names == ("Kin.[a.u.]", "Cons Qty[a.u.]")
    assert (runs.time_step, runs.time_unit) == (0.5, "fs")


def test_long_header_is_read(tmp_path):
    legends = "".join(f'@ s{i} legend "distance between pair {i}"\n' for i in range(20_000))
    (path := tmp_path / "a.xvg").write_text(
        legends + "".join(f"{t} {'1.5 ' * 20_000}\n" for t in "012")
    )
    assert sf.read(path)[0].shape == (3, 20_000)


def test_westpa_segments_are_runs(tmp_path):
    pcoord = np.random.default_rng(0).normal(size=(3, 4, 5, 2))
    with h5py.File(path := tmp_path / "west.h5", "w") as file:
        file["summary"] = np.zeros(3)
        for index, statuses in enumerate([[2, 2, 2, 2], [2, 1, 2, 1], [1, 1, 1, 1]]):
            group = file.create_group(f"iterations/iter_{index + 1:08}")
            group["seg_index"] = np.array([(status,) for status in statuses], [("status", "u1")])
            group["pcoord"], group["auxdata/d"] = pcoord[index], -pcoord[index, ..., 0]
    expected = np.concatenate([pcoord[0], pcoord[1, ::2]])
    assert_array_equal(sf.read(path), expected)
    assert_array_equal(sf.read(path, 1), expected[..., 1:])
    runs = sf.read(path, ["pcoord", "d"])
    assert_array_equal(runs, np.concatenate([expected, -expected[..., :1]], axis=2))
    assert runs.names == ("pcoord.0", "pcoord.1", "d")


def test_westpa_reference_file_has_one_run_per_segment(data_dir):
    runs = sf.read(path := data_dir / "formats/westpa/toy_west.h5")
    assert len(runs) == 9985
    with h5py.File(path) as file:
        assert_allclose(runs[-1], file["iterations/iter_00000050/pcoord"][-1])


def test_hdf5_links_are_followed_and_counted_once(tmp_path):
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file["group/run"] = VALUES + 1
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["1/run"] = VALUES
        file["2"] = h5py.ExternalLink("part.h5", "/group")
        file["3/run"], file["1/parent"] = h5py.SoftLink("/1/run"), h5py.SoftLink("/")
    assert_array_equal(sf.read(path), [VALUES, VALUES + 1])
    assert_array_equal(sf.read(path, key="3/*"), [VALUES])
    (tmp_path / "part.h5").unlink()
    with pytest.raises(ValueError, match="link '2' cannot be opened"):
        sf.read(path)


def test_hdf5_virtual_dataset_without_its_source_is_rejected(tmp_path):
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file["x"] = VALUES
    layout = h5py.VirtualLayout(VALUES.shape, float)
    layout[:] = h5py.VirtualSource("part.h5", "x", VALUES.shape)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("run", layout)
    assert_array_equal(sf.read(path), [VALUES])
    (tmp_path / "part.h5").unlink()
    with pytest.raises(ValueError, match=r"'part\.h5' of dataset 'run' does not exist"):
        sf.read(path)
