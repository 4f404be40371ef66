"""The estimator of functional modes."""

import os
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from specfast._parameter_validation import validate_count, validate_positive
from specfast._runtime.threads import get_thread_count, limit_blas_threads
from specfast._serialization import Saveable
from specfast.functional_modes import superposition
from specfast.functional_modes.inputs import (
    PairedFrames,
    infer_period,
    load_structures,
    pair_frames,
)
from specfast.functional_modes.modes import compute_importance, compute_modes, find_residue_starts
from specfast.functional_modes.movie import DistanceRestraints, find_restraints, restore_geometry
from specfast.functional_modes.serialization import encode_state, restore_state
from specfast.functional_modes.validation import Validation, split_frames
from specfast.functional_modes.weighting import compute_percentiles, sample_indices
from specfast.io.molecular.topology import load_topology, select_atoms
from specfast.io.molecular.writer import build_atom_table, write_structures
from specfast.regression.angles import AngleBranch, find_angle_branch
from specfast.regression.base import KrylovRegressor
from specfast.regression.linear import PLS
from specfast.regression.metrics import compute_rmse

# The mean of this many frames is as good a reference as the mean of all. Every fourth of them
# suffices for the bond lengths.
_REFERENCE_FRAME_COUNT = 256
# The movie spans the responses between these percentiles, so that outliers do not extend it.
_MOVIE_PERCENTILES = (0.5, 99.5)
_MAX_MOVIE_FRAMES = 10_000


class FunctionalModes(Saveable, RegressorMixin, BaseEstimator):
    """Finds the collective motion of a molecule that best predicts a quantity.

    Frames are superposed on their mean structure, and the quantity is regressed on their
    coordinates, so that the fit does not depend on the molecule's position and orientation.

    Parameters
    ----------
    regressor : estimator, optional
        Any of specfast's regressors. The default is `PLS()`, cross-validated.
    fit_atoms : str, or list of int or of bool, optional
        The atoms that superposition matches; the default is all. A selection in MDTraj's
        language, such as "backbone", needs frames that come with their topology.
    response_period : float or False, optional
        The period of a quantity that is an angle, such as 360. By default, the period that its
        file states, or 360 or 2π if its values wrap around such a range. False means no period.
    check_whole : bool
        Whether to raise for frames that are broken across a periodic box, or in another unit.
    n_jobs : int, optional
        Threads for superposition and the default regressor. The default is every usable CPU.

    Attributes
    ----------
    mode_ : ndarray of shape (atoms, 3)
        The mean gradient of the fit (its coefficients, if it is linear): the motion that changes
        the quantity most for its size.
    ensemble_mode_ : ndarray of shape (atoms, 3)
        `Cov(X, ŷ) / Var(ŷ)`: the mean displacement as the quantity rises by one unit.
    residue_importance_, residue_importance_std_ : ndarray of shape (residues,)
        Each residue's fraction of the variance of the fit, and its standard error. Without a
        topology, each atom counts as a residue.
    residues_ : ndarray of str, shape (residues, 4), or None
        Each residue's chain index and name, and its own number and name.
    reference_ : ndarray of shape (atoms, 3)
        The structure that frames are superposed on. It is centered on the origin and oriented like
        the first frame, and both modes are in its axes.
    mean_ : ndarray of shape (atoms, 3)
        The mean of the superposed frames.
    atoms_ : ndarray of str, shape (atoms, 6), or None
        Each atom's chain index and name, residue number and name, own name and element.
    response_period_ : float or None
        The period that the fit used.
    regressor_ : estimator
        The fitted regressor, with its `n_components_` and `cv_rmse_`.
    """

    def __init__(
        self,
        regressor: Any = None,
        *,
        fit_atoms: Any = None,
        response_period: float | None = None,
        check_whole: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.regressor = regressor
        self.fit_atoms = fit_atoms
        self.response_period = response_period
        self.check_whole = check_whole
        self.n_jobs = n_jobs

    def fit(self, xyz: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Superpose the frames and fit the quantity.

        Parameters
        ----------
        xyz : array (frames, atoms, 3), mdtraj.Trajectory, a list of them, or specfast.Files
            A list, such as `specfast.read` returns, holds one run in each item.
        y : array (frames,), a list with one for each run, paths, or specfast.Files
            If the files of both `xyz` and `y` state times, the times that are in both are used.
        groups : array (frames,), optional
            The run of each frame: cross-validation holds out whole runs. The default is the
            runs of `xyz`, or contiguous blocks if there is only one.
        sample_weight : array (frames,), or a list with one for each run, optional
            Non-negative weights of the frames of `xyz`. A whole weight repeats its frame.
        """
        data = pair_frames(xyz, y, groups, sample_weight)
        return self._fit_frames(data, self._find_angle_branch(data))

    def predict(self, xyz: Any) -> np.ndarray:
        """The quantity for each frame, in any position and orientation, for all runs in turn."""
        X = self._build_rows(xyz)
        return self._wrap_angles(self.regressor_.predict(X))

    def predict_path(self, xyz: Any) -> np.ndarray:
        """Predictions (components, frames), where row `s - 1` has `s` components."""
        X = self._build_rows(xyz)
        return self._wrap_angles(self.regressor_.predict_path(X))

    def superpose(self, xyz: Any) -> np.ndarray:
        """The frames (frames, atoms, 3), moved onto `reference_`."""
        check_is_fitted(self)
        structures = load_structures(xyz)
        if structures.atom_count != len(self.reference_):
            raise ValueError(
                f"the frames have {structures.atom_count} atoms, and the model "
                f"{len(self.reference_)}"
            )
        return self._superpose_runs(
            structures.runs, self.reference_, self.atom_weights_, self.link_lengths_
        )

    def score(self, xyz: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R², of the predictions."""
        data = pair_frames(xyz, y, sample_weight=sample_weight)
        X = self._build_rows(data.runs)
        true = _unwrap_angles(data.response, self._angle_branch)
        return float(r2_score(true, self.regressor_.predict(X), sample_weight=data.weights))

    def validate(
        self,
        xyz: Any,
        y: Any,
        groups: Any = None,
        held_out: float = 0.25,
        sample_weight: Any = None,
    ) -> Validation:
        """Fit a copy of this model without the last runs, and predict those.

        `held_out` is the fraction of the runs to leave out, which is at least one. Of a single
        run, it is the fraction of frames at the end; a tenth as many before them are not used.
        The other arguments are those of `fit`.
        """
        data = pair_frames(xyz, y, groups, sample_weight)
        is_train, is_test = split_frames(data.groups, data.weights, held_out)
        branch = self._find_angle_branch(data)
        model = clone(self)._fit_frames(data.select_frames(is_train), branch)
        test, regressor = data.select_frames(is_test), model.regressor_
        X, true = model._build_rows(test.runs), _unwrap_angles(test.response, branch)
        path_rmse = None
        if hasattr(regressor, "predict_path"):
            path = regressor.predict_path(X)
            path_rmse = np.array([compute_rmse(true, values, test.weights) for values in path])
        return Validation(is_test, true, regressor.predict(X), path_rmse, model, test.weights)

    def movie(self, n_frames: int = 21, ensemble: bool = True) -> np.ndarray:
        """Structures (n_frames, atoms, 3) along a mode, from low to high values of the quantity.

        The motion is `ensemble_mode_`, or `mode_` if `ensemble` is false. Bond lengths and angles
        are restored to those of the data.
        """
        check_is_fitted(self)
        validate_count("n_frames", n_frames, _MAX_MOVIE_FRAMES, minimum=2)
        slope = self.ensemble_mode_ if ensemble else self.mode_ / (np.sum(self.mode_**2) or 1)
        low, high = self.response_range_
        responses = np.linspace(low, high, n_frames) - self.response_mean_
        frames = self.mean_ + responses[:, None, None] * slope
        if self._restraints is None:
            return frames
        return restore_geometry(frames, responses, self._restraints, self.mode_)

    def save_movie(
        self,
        path: str | os.PathLike[str],
        top: Any = None,
        n_frames: int = 21,
        ensemble: bool = True,
    ) -> None:
        """Write `movie` for a molecular viewer, in the format that the suffix names.

        A .pdb file opens on its own, and its B-factors are the residues' importances in percent.
        `top`, a path or `mdtraj.Topology`, names the model's atoms; it is needed only if they came
        as a bare array.
        """
        xyz = self.movie(n_frames, ensemble)
        atoms = self.atoms_ if top is None else build_atom_table(load_topology(top))
        b_factors = None
        # The writer reports a topology of another size.
        if atoms is None or len(atoms) == len(self.mode_):
            starts = find_residue_starts(atoms, len(self.mode_))
            importance = compute_importance(self.mode_.ravel(), self.ensemble_mode_.ravel(), starts)
            b_factors = 100 * importance.repeat(np.diff(starts, append=len(self.mode_)))
        write_structures(path, xyz, atoms, b_factors)

    @property
    def residue_importance_(self) -> np.ndarray:
        starts = find_residue_starts(self.atoms_, len(self.mode_))
        return compute_importance(self.mode_.ravel(), self.ensemble_mode_.ravel(), starts)

    @property
    def residues_(self) -> np.ndarray | None:
        atoms = self.atoms_
        return None if atoms is None else atoms[find_residue_starts(atoms, len(atoms)), :4]

    @property
    def response_period_(self) -> float | None:
        return None if self._angle_branch is None else self._angle_branch.period

    def _fit_frames(self, data: PairedFrames, branch: AngleBranch | None) -> Self:
        """Assigns attributes only at the end, so that a failure leaves the previous fit."""
        weights = np.ones(len(data.response)) if data.weights is None else data.weights
        atom_weights = self._build_atom_weights(data.runs[0].shape[1], data.topology)
        sampled = sample_indices(weights, _REFERENCE_FRAME_COUNT)
        sample = superposition.gather_frames(data.runs, np.r_[(weights > 0).argmax(), sampled])
        # A frame that is not finite is reported when all frames are superposed.
        sample[~np.isfinite(sample)] = 0
        with limit_blas_threads():
            reference = superposition.compute_mean_structure(sample[1:], sample[0], atom_weights)
        link_lengths = superposition.estimate_link_lengths(sample[1:])
        aligned = self._superpose_runs(data.runs, reference, atom_weights, link_lengths)
        X = aligned.reshape(len(aligned), -1)

        regressor = self._fit_regressor(X, _unwrap_angles(data.response, branch), data)
        fitted = np.ravel(regressor.predict(X)).astype(float)
        atoms = data.topology and build_atom_table(data.topology)
        modes = compute_modes(
            regressor,
            X,
            fitted,
            weights,
            reference=reference,
            atom_weights=atom_weights,
            residue_starts=find_residue_starts(atoms, len(reference)),
            thread_count=get_thread_count(self.n_jobs),
        )
        mean = float(np.average(fitted, weights=weights))
        restraints = find_restraints(
            aligned[sampled[::4]].astype(float), fitted[sampled[::4]] - mean
        )

        self.regressor_, self.reference_, self.atoms_ = regressor, reference, atoms
        self.mean_, self.mode_, self.ensemble_mode_, self.residue_importance_std_ = modes
        self.atom_weights_, self.link_lengths_ = atom_weights, link_lengths
        self.response_mean_ = mean
        self.response_range_ = compute_percentiles(fitted, weights, _MOVIE_PERCENTILES)
        self._angle_branch = branch
        self._restraints: DistanceRestraints | None = restraints
        return self

    def _fit_regressor(self, X: np.ndarray, response: np.ndarray, data: PairedFrames) -> Any:
        regressor = PLS(n_jobs=self.n_jobs) if self.regressor is None else clone(self.regressor)
        if isinstance(regressor, KrylovRegressor):
            # The response is already unwrapped.
            regressor.set_params(response_period=None)
            # The residues' errors come from the folds, also at a given number of components.
            if data.topology is not None and regressor.jackknife == "auto":
                regressor.set_params(jackknife=True)
        arguments = {} if data.weights is None else {"sample_weight": data.weights}
        if has_fit_parameter(regressor, "groups") and (data.groups != data.groups[0]).any():
            arguments["groups"] = data.groups
        regressor.fit(X, response, **arguments)
        return regressor

    def _find_angle_branch(self, data: PairedFrames) -> AngleBranch | None:
        period = self.response_period
        if period is None:
            stated = getattr(self.regressor, "response_period", None) or data.period
            period = stated or infer_period(data.response) or False
        if period is False:
            return None
        period = validate_positive("response_period", period)
        return find_angle_branch(data.response, period, data.weights)

    def _wrap_angles(self, values: np.ndarray) -> np.ndarray:
        return values if self._angle_branch is None else self._angle_branch.wrap_angles(values)

    def _build_rows(self, xyz: Any) -> np.ndarray:
        aligned = self.superpose(xyz)
        return aligned.reshape(len(aligned), -1)

    def _build_atom_weights(self, atom_count: int, topology: Any) -> np.ndarray:
        weights, selection = np.zeros(atom_count), self.fit_atoms
        if isinstance(selection, str):
            if topology is None:
                raise ValueError(f"the selection {selection!r} needs frames with a topology")
            selection = select_atoms(topology, selection)
        try:
            weights[slice(None) if selection is None else np.asarray(selection)] = 1
        except IndexError as error:
            raise ValueError(f"fit_atoms must index the {atom_count} atoms: {error}") from None
        if weights.sum() < 3:
            raise ValueError(f"superposition needs at least 3 atoms, and has {weights.sum():.0f}")
        return weights / weights.sum()

    def _superpose_runs(
        self,
        runs: list[np.ndarray],
        reference: np.ndarray,
        atom_weights: np.ndarray,
        link_lengths: np.ndarray,
    ) -> np.ndarray:
        thread_count = get_thread_count(self.n_jobs)
        aligned, deviations = superposition.superpose_frames(
            runs, reference, atom_weights, thread_count
        )
        if np.isnan(deviations).any():
            raise ValueError(f"frame {np.isnan(deviations).argmax()} has NaN or infinity in it")
        if self.check_whole:
            superposition.check_length_unit(aligned, link_lengths)
            superposition.check_whole(aligned, deviations, link_lengths, reference)
        return aligned

    def _serialize_state(self) -> dict[str, Any]:
        return encode_state(self) if hasattr(self, "regressor_") else {}

    def _restore_state(self, state: dict[str, Any]) -> None:
        if state:
            restore_state(self, state)


def _unwrap_angles(response: np.ndarray, branch: AngleBranch | None) -> np.ndarray:
    return response if branch is None else branch.unwrap_angles(response)
