"""A pentapeptide's radius of gyration, predicted on one run from another.

The heavy atoms are superposed on the backbone. Linear PLS reaches r = 0.977 on the second run, and
Gaussian kernel PLS 0.999. The figure is a counterpart of slides 9, 38 and 39 of Krivobokova,
Singer, Munk and de Groot (2017), which show other proteins.

The data are two runs of mdshare's pentapeptide (CC BY 4.0; Scherer et al., J. Chem. Theory Comput.
11, 5525), saved with their PDB file in $SPECFAST_DATA/pentapeptide.
"""

import argparse
import os
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import mdtraj
import numpy as np

import specfast as sf

COMPONENTS = 30
MODELS = {
    "PLS": (sf.PLS, "C0", "-"),
    "PCR": (sf.PCR, "C0", "--"),
    "corrected PLS": (sf.CorrectedPLS, "C2", ":"),
    "kernel PLS": (sf.KernelPLS, "C1", "-"),
    "kernel PCR": (sf.KernelPCR, "C1", "--"),
}
# Each panel: its slide, what it shows, up to how many components, and of which models.
PANELS = [
    (9, "correlation", 30, ["PLS", "PCR"]),
    (38, "correlation", 20, ["PLS", "corrected PLS", "kernel PLS"]),
    (39, "correlation", 10, ["PLS", "kernel PLS", "kernel PCR"]),
    (39, "residual sum of squares (nm²)", 10, ["PLS", "kernel PLS", "kernel PCR"]),
]


def load_runs(data_directory):
    """For each run, the superposed coordinates (frames, 3 atoms) and the radius of gyration."""
    top = mdtraj.load_topology(data_directory / "pentapeptide.pdb")
    paths = sorted(data_directory.glob("*.xtc"))[:2]
    runs = [mdtraj.load(p, top=top, atom_indices=top.select("not element H")) for p in paths]
    reference, backbone = runs[0][0], runs[0].topology.select("backbone")
    frames = [run.superpose(reference, atom_indices=backbone).xyz for run in runs]
    return [(xyz.reshape(len(xyz), -1), np.sqrt(xyz.var(axis=1).sum(axis=1))) for xyz in frames]


def draw(curves):
    figure, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
    figure.suptitle("Radius of gyration of a pentapeptide, on a run left out of the fit")
    for ax, (slide, measure, count, names) in zip(axes.flat, PANELS, strict=True):
        for name in names:
            _, color, style = MODELS[name]
            values = curves[name][measure != "correlation"][:count]
            ax.plot(range(1, count + 1), values, style, color=color, marker=".", label=name)
        ax.set(title=f"as slide {slide}", xlabel="number of components", ylabel=measure)
        ax.locator_params(axis="x", integer=True)
        ax.legend()
    figure.savefig("regression_pentapeptide.png", dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--quick", action="store_true", help="the same: it takes a few seconds")
    parser.parse_args()
    data_directory = Path(os.environ.get("SPECFAST_DATA", "."), "pentapeptide")
    if not data_directory.exists():
        sys.exit(f"{data_directory} is missing; the top of this script says where to get it")
    (X, y), (X_test, y_test) = load_runs(data_directory)

    curves = {}
    print("r on the second run, by components:    5     10     20     30")
    for name, (regressor, _, _) in MODELS.items():
        path = regressor(COMPONENTS).fit(X, y).predict_path(X_test)
        r = np.corrcoef(y_test, path)[0, 1:]
        curves[name] = r, np.square(path - y_test).sum(axis=1)
        print(f"{name:35}", *(f"{r[count - 1]:.3f} " for count in (5, 10, 20, 30)))
    draw(curves)
    if curves["PLS"][0][[4, 9, 19]].max() < 0.9765 or curves["kernel PLS"][0][-1] < 0.9985:
        sys.exit("r should be 0.977 for PLS and 0.999 for kernel PLS")


if __name__ == "__main__":
    main()
