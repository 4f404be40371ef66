"""The equilibrium of alanine dipeptide from short runs that all start in the helix.

A real 250 ns run is cut into pieces of 40 to 60 ps that begin at -120° < psi < 50°. Their plain
average overstates that region's population by about 0.45. BinlessOOM reads them once, from a
generator sorted by start, and recovers the population of the whole run.

The data are the first run of mdshare's alanine-dipeptide-3x250ns-backbone-dihedrals.npz (CC BY 4.0;
Nüske et al., J. Chem. Phys. 146, 094104), saved as $SPECFAST_DATA/alanine/mdshare_250ns_phipsi.npy.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np

import specfast as sf

N_RUNS = 4000
TOLERANCE = 0.06


def helical(angles):
    psi = np.degrees(angles[:, 1])
    return (psi > -120) & (psi < 50)


def short_runs(angles, seed):
    """Pieces that start in the helix, in the order of their first psi."""
    random = np.random.default_rng(seed)
    starts = random.choice(np.flatnonzero(helical(angles[:-60])), N_RUNS, replace=False)
    for start in starts[np.argsort(angles[starts, 1])]:
        yield angles[start : start + random.integers(40, 61)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--quick", action="store_true", help="5 repeats, not 30")
    repeats = 5 if parser.parse_args().quick else 30
    path = Path(os.environ.get("SPECFAST_DATA", "."), "alanine/mdshare_250ns_phipsi.npy")
    if not path.exists():
        sys.exit(f"{path} is missing; the top of this script says where to get it")
    angles = np.load(path)
    truth = helical(angles).mean()

    print(f"Population of the helix in the whole run: {truth:.3f}\n\nplain average   BinlessOOM")
    errors = []
    for seed in range(repeats):
        oom = sf.BinlessOOM(lag=1, period=2 * np.pi, observables={"helix": helical})
        population, std = oom.fit(short_runs(angles, seed)).expectation("helix", return_std=True)
        plain = helical(np.concatenate(list(short_runs(angles, seed)))).mean()
        print(f"{plain:13.3f}   {population:.3f} ± {std:.3f}")
        errors.append([plain - truth, population - truth])

    plain_error, error = np.sqrt(np.mean(np.square(errors), axis=0))
    print(f"\nRoot-mean-square error: plain average {plain_error:.3f}, BinlessOOM {error:.3f}")
    if error > TOLERANCE:
        sys.exit(f"BinlessOOM should be within {TOLERANCE}")


if __name__ == "__main__":
    main()
