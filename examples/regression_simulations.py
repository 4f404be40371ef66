"""Kernel PLS and kernel CG on independent, short-range and long-range dependent data.

The figures are counterparts of slides 36 and 37 of Krivobokova, Singer, Munk and de Groot (2017):
the error of each method by sample size, and the number of components that cross-validation keeps.
The slides do not give their settings, so these are specfast.datasets.BumpRegression's.
"""

import argparse
from itertools import product

import matplotlib.pyplot as plt
import numpy as np

import specfast as sf

DEPENDENCES = {
    "independent": "independent",
    "autoregressive": "autoregressive, $0.9^h$",
    "long_range": "long-range, $(1 + h)^{-1/4}$",
}
SIZES = (200, 400, 1000)
METHODS = {"kernel PLS": sf.KernelPLS, "kernel CG": sf.KernelCG}


def simulate(repeats):
    """Squared L2 errors and numbers of components, by (dependence, size, method)."""
    errors, counts = {}, {}
    for dependence, size, method in product(DEPENDENCES, SIZES, METHODS):
        system = sf.datasets.BumpRegression(dependence)
        fits = [
            METHODS[method](gamma=system.gamma).fit(*system.simulate(size, random_state=seed))
            for seed in range(repeats)
        ]
        errors[dependence, size, method] = [system.squared_error(fit.predict) for fit in fits]
        counts[dependence, size, method] = [fit.n_components_ for fit in fits]
    return errors, counts


def boxes(ax, values, dependence):
    """For each size, the two methods side by side."""
    for index, method in enumerate(METHODS):
        ax.boxplot(
            [values[dependence, size, method] for size in SIZES],
            positions=np.arange(len(SIZES)) + 0.36 * (index - 0.5),
            widths=0.3,
            patch_artist=True,
            boxprops={"facecolor": f"C{index}"},
            medianprops={"color": "black"},
            flierprops={"markersize": 3},
            label=method,
        )
    ax.set_xticks(range(len(SIZES)), SIZES)
    ax.set(xlabel="rows", title=DEPENDENCES[dependence])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--quick", action="store_true", help="8 repeats, not 200")
    errors, counts = simulate(8 if parser.parse_args().quick else 200)
    print(f"{'Median squared error':28}", *(f"{size:8}" for size in SIZES))
    for dependence, method in product(DEPENDENCES, METHODS):
        medians = (np.median(errors[dependence, size, method]) for size in SIZES)
        print(f"{dependence:16}{method:12}", *(f"{median:8.4f}" for median in medians))

    figure, axes = plt.subplots(1, 3, figsize=(11, 4), sharey=True, layout="constrained")
    for ax, dependence in zip(axes, DEPENDENCES, strict=True):
        boxes(ax, errors, dependence)
    axes[0].set(ylabel="squared L2 error", yscale="log")
    axes[0].legend()
    figure.savefig("regression_errors.png", dpi=120)

    figure, ax = plt.subplots(figsize=(5.5, 4), layout="constrained")
    boxes(ax, counts, "independent")
    ax.set_ylabel("components kept by cross-validation")
    ax.locator_params(axis="y", integer=True)
    ax.legend()
    figure.savefig("regression_stopping.png", dpi=120)


if __name__ == "__main__":
    main()
