"""Runs BespokeFit's own fit on our scans and charges, with its servers or without them."""

import asyncio
import tempfile
from collections.abc import Iterable, Sequence
from typing import Any
from unittest import mock

from openff.bespokefit.executor.services.coordinator import stages
from openff.bespokefit.executor.services.fragmenter.worker import fragment
from openff.bespokefit.optimizers import get_optimizer
from openff.bespokefit.schema.data import LocalQCData
from openff.bespokefit.schema.optimizers import ForceBalanceSchema
from openff.bespokefit.workflows import BespokeWorkflowFactory
from openff.fragmenter.fragment import FragmentationResult
from openff.qcsubmit.common_structures import QCSpec
from openff.toolkit import ForceField, Molecule, Quantity
from qcelemental.models.procedures import TorsionDriveResult

from openff_ani.scan import TorsionScan, scan_torsion
from openff_ani.units import ANGSTROM_PER_BOHR, KCAL_PER_HARTREE
from openff_gnncharges.toolkit import with_charge_method
from openff_ml import __version__
from openff_ml.bespoke.rotors import quartets_around
from openff_ml.hooks.qcengine import PROGRAM, register
from openff_ml.references import Reference

_SMILES = "canonical_isomeric_explicit_hydrogen_mapped_smiles"


def workflow_factory(
    force_field: str = "openff_unconstrained-2.2.1.offxml",
    charge_method: str = "gnn-am1bcc",
    model: str = "ani8",
    **fields: Any,
) -> BespokeWorkflowFactory:
    """Returns a factory that scans with an ANI model, and charges with one of our methods.

    Args:
        force_field: The unconstrained force field to start from.
        charge_method: The method.
        model: The name of the ANI model. BespokeFit would turn a path to lower case.
        **fields: Other fields of the factory.
    """
    register()
    description = f"The ANI model {model}."
    spec = QCSpec(
        program=PROGRAM, method=model, basis=None, spec_name=model, spec_description=description
    )
    # Asked for two criteria, ForceBalance calls it a failure to land on the minimum in one step.
    fields.setdefault("optimizer", ForceBalanceSchema(penalty_type="L1", n_criteria=1))
    base = with_charge_method(force_field, charge_method).to_string()
    return BespokeWorkflowFactory(initial_force_field=base, default_qc_specs=[spec], **fields)


def local_qc_data(
    scans: Iterable[tuple[Molecule, Sequence[int], TorsionScan]], method: str = "ani8"
) -> LocalQCData:
    """Exports results of `scan_torsion`, each with its molecule and dihedral, for a target.

    Points that did not converge or changed their bonds are left out.
    """
    return LocalQCData(qc_records=[_torsion_drive(*scan, method) for scan in scans])


def _torsion_drive(
    molecule: Molecule, dihedral: Sequence[int], scan: TorsionScan, method: str
) -> TorsionDriveResult:
    if 360 % len(scan.angles):
        raise ValueError("BespokeFit takes only scans whose angles are whole degrees.")
    molecule = Molecule(molecule)
    molecule.properties.pop("atom_map", None)
    molecule.add_conformer(Quantity(scan.coordinates[0], "angstrom"))
    template = molecule.to_qcschema()
    energies, geometries = {}, {}
    for k in (scan.converged & scan.intact).nonzero()[0]:
        angle = round(scan.angles[k])
        key = str(180 if angle == -180 else angle)  # TorsionDrive's grid ends at +180°
        energies[key] = scan.energies[k] / KCAL_PER_HARTREE
        geometries[key] = template.copy(
            update={"geometry": scan.coordinates[k] / ANGSTROM_PER_BOHR}
        )
    if not energies:
        raise ValueError(f"No point of the scan of {molecule.to_smiles()} can be trusted.")
    return TorsionDriveResult(
        keywords={"dihedrals": [tuple(dihedral)], "grid_spacing": [360 // len(scan.angles)]},
        extras={"program": PROGRAM, _SMILES: template.extras[_SMILES]},
        input_specification={"model": {"method": method, "basis": None}},
        initial_molecule=[next(iter(geometries.values()))],
        optimization_spec={"procedure": "openff-ml"},
        final_energies=energies,
        final_molecules=geometries,
        optimization_history={},
        provenance={"creator": "openff-ml", "version": __version__, "routine": __name__},
        success=True,
    )


def fit_without_servers(schema: Any) -> ForceField:
    """Fragments as BespokeFit does, scans with `scan_torsion`, and fits with its optimiser.

    Args:
        schema: What a `workflow_factory` made of a molecule.

    Raises:
        ValueError: If a fragment is outside the model's domain.
        RuntimeError: If the optimiser fails.
    """
    schema = schema.copy(deep=True)
    (stage,) = schema.stages
    (target,) = stage.targets
    # BespokeFit has these two steps only inside its services, whose tasks can be called directly.
    engine = schema.fragmentation_engine
    pieces = fragment.run(
        schema.smiles, engine.json() if engine else "null", schema.target_torsion_smirks
    )
    # A Redis that happens to be running may hold parameters from another fit.
    with mock.patch.object(stages, "is_redis_available", return_value=False):
        generate = stages.QCGenerationStage._generate_parameters
        fragments = asyncio.run(generate(schema, FragmentationResult.parse_raw(pieces)))
    start = ForceField(schema.initial_force_field, allow_cosmetic_attributes=True)
    if not fragments:
        return start

    task, scans = target.calculation_specification, []
    method, n_points = task.model.method, 360 // task.grid_spacing
    potential = Reference.find(method).load()
    for piece in fragments:
        molecule = piece.molecule
        atom_of = {tag: i for i, tag in molecule.properties["atom_map"].items()}
        bond = [atom_of[tag] for tag in piece.bond_indices]
        dihedral = quartets_around(molecule.to_rdkit(), *bond)[0]
        scans.append(
            (molecule, dihedral, scan_torsion(molecule, dihedral, potential, n_points=n_points))
        )
    target.reference_data = local_qc_data(scans, method)
    with tempfile.TemporaryDirectory() as folder:
        result = get_optimizer(stage.optimizer.type).optimize(stage, start, f"{folder}/fit")
    if result.status != "success":
        raise RuntimeError(f"{stage.optimizer.type} failed: {result.error}")
    fitted = ForceField(result.refit_force_field, allow_cosmetic_attributes=True)
    return ForceField(fitted.to_string(discard_cosmetic_attributes=True))
