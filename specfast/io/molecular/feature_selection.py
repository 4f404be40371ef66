"""Turns the options `features` and `pairs` into internal coordinates."""

import numpy as np

from specfast._errors import ParameterHint, add_hint
from specfast._runtime.threads import get_thread_count
from specfast.io.molecular.connectivity import Connectivity
from specfast.io.molecular.contacts import ContactResidues, Sampler
from specfast.io.molecular.internal_coordinates import (
    MAX_DISTANCE_ATOMS,
    InternalCoordinates,
    Term,
    build_all_distances,
    build_backbone_torsions,
    build_pair_distances,
    build_side_chain_torsions,
    validate_features,
    validate_pairs,
)
from specfast.io.options import ReadOptions

_LIGAND_CONTACTS = "ligand contacts"
_EMPTY_REASONS = {
    "torsions": "the selection has no backbone torsion",
    "sidechains": "the selection has no side-chain torsion",
    "contacts": "no selected residues come into contact, other than neighbors in a chain",
}


def define_features(
    connectivity: Connectivity,
    selected: np.ndarray,
    options: ReadOptions,
    sampler: Sampler,
    definition: str | None,
) -> tuple[InternalCoordinates, str | None]:
    """The features, and the definition of their contacts: `definition`, or one from `sampler`."""
    kinds, pairs = list(validate_features(options.features)), validate_pairs(options.pairs)
    is_explicit = options.select is not None or len(selected) < connectivity.system.atom_count
    residues = ContactResidues(connectivity, selected, is_explicit)
    torsions = build_backbone_torsions(connectivity, selected)
    if pairs and kinds == ["auto"]:
        kinds = []
    elif "auto" in kinds:
        if torsions.names:
            has_ligand = residues.has_ligand and len(residues.residues) > 1
            defaults = ["torsions"] + [_LIGAND_CONTACTS] * (has_ligand and "contacts" not in kinds)
        else:
            is_large = len(selected) > MAX_DISTANCE_ATOMS and residues.has_chain
            defaults = ["contacts" if is_large else "distances"]
        position = kinds.index("auto")
        kinds[position : position + 1] = defaults

    terms: list[Term] = []
    used_definition = None
    for kind in dict.fromkeys(kinds):
        term: Term | None
        if kind == "torsions":
            term = torsions
        elif kind == "sidechains":
            term = build_side_chain_torsions(connectivity, selected)
        elif kind == "distances":
            term = build_all_distances(connectivity, selected)
        else:
            used_definition = definition or residues.choose_pairs(
                sampler, kind == _LIGAND_CONTACTS, get_thread_count(options.n_jobs)
            )
            term = residues.build_contacts(used_definition)
        if term and term.names:
            terms.append(term)
    if pairs:
        terms.append(build_pair_distances(connectivity, selected, pairs))
    if not terms:
        error = ValueError(", and ".join(_EMPTY_REASONS[kind] for kind in kinds))
        raise add_hint(error, ParameterHint("features", "distances"))
    return InternalCoordinates(tuple(terms)), used_definition
