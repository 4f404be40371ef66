"""A corrupted file is read, or raises a ValueError that names it. The mutations are seeded."""

import gzip
import io
import os
import random

import numpy as np
import pytest

import specfast as sf
from tests.io.test_text import DIALECTS, XVG

# Set this higher for a longer search.
ROUNDS = int(os.environ.get("SPECFAST_FUZZ_ROUNDS", 150))
TOKENS = [bytes([code]) for code in b'\n\r\t ,;|"#@&()-.e0\0\xff'] + [
    *(b"nan", b"1e999", b"9" * 30, b"time", b"#! FIELDS", b"#! SET", b"\n\n", b"\n&\n"),
    *(b"\xef\xbb\xbf", b"\xff\xff\xff\x7f", b"\n#\n", b"\x0c", "\u2028".encode(), "²".encode()),
]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([0, 1, 1, 4, 30])
        token = rng.choice(TOKENS)
        match rng.randrange(6):
            case 0:
                del data[start:]
            case 1:
                data[start:start] = data[rng.randrange(len(data) + 1) :][:60]
            case 2:
                data[start:end] = token
            case 3:
                del data[start:end]
            case _:
                data[start : start + len(token)] = token
    return bytes(data)


def capture_bytes(write_file):
    stream = io.BytesIO()
    write_file(stream)
    return stream.getvalue()


ROWS = "".join(f" {i}.00 1.250 -2.500\n" for i in range(8))
PLUMED = "#! FIELDS time a b\n#! SET min_a -pi\n#! SET max_a pi\n" + ROWS
SAMPLES = {
    "a.csv": [
        dialect if isinstance(dialect, bytes) else dialect.encode() for dialect in DIALECTS.values()
    ],
    "a.xvg": [
        (XVG + '@ s0 legend "a"\n@ s1 legend "b"\n' + ROWS + "&\n" + ROWS).encode(),
        b'@ xaxis label "Phi"\n@ yaxis label "Psi"\n' + b"1 2 ALA-2\n3 4 GLY-3\n" * 4,
    ],
    "COLVAR": [(PLUMED + PLUMED).encode(), ROWS.encode(), b"x\n1\n2\n3\n"],
    "sets.agr": [
        "".join(
            f'@with g0\n@ s{i} legend "{c}"\n@target G0.S{i}\n0 1.5\n1 2.5\n2 0.5\n'
            for i, c in enumerate("ab")
        ).encode()
    ],
    "runs.dat": [
        b"run,x\na,1.5\na,2.5\nb,0.5\nb,3.5\n",
        b"1.5 2\n2.5 1\n\n0.5 7\n3.5 2\n\n# run 3\n1.5 2\n2.5 3\n",
    ],
    "log.lammps": [
        f"LAMMPS (2 Aug 2023)\nPer MPI rank memory\nStep a b\n{ROWS}Loop time of 1\n".encode()
    ],
    "a.traj": [b"# step one\n" + b"".join(b" %d ( 1.0 , 2.0 , 3.0 )\n" % i for i in range(5))],
    "a.gz": [gzip.compress(PLUMED.encode(), mtime=0)],
    "a.npy": [capture_bytes(lambda s, o=o: np.save(s, np.ones((2, 3, 2), order=o))) for o in "CF"],
    "a.npz": [
        capture_bytes(
            lambda s, save_arrays=save_arrays: save_arrays(
                s, np.ones((3, 2)), np.ones((2, 2, 2), order="F")
            )
        )
        for save_arrays in (np.savez, np.savez_compressed)
    ],
}


@pytest.mark.parametrize("name", SAMPLES)
def test_read_succeeds_or_names_the_corrupt_file(tmp_path, name):
    rng, path = random.Random(0), tmp_path / name
    rejected_count = 0
    for _ in range(ROUNDS):
        path.write_bytes(data := mutated(rng.choice(SAMPLES[name]), rng))
        try:
            runs = sf.read(path)
            assert runs and all(isinstance(run, np.ndarray) for run in runs), data
        except ValueError as error:
            assert str(error).startswith(str(path)), data
            rejected_count += 1
        except Exception as error:
            error.add_note(repr(data))
            raise
    assert rejected_count
