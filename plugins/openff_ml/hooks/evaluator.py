"""Gives OpenFF Evaluator our charge methods and solvation free energies.

Evaluator imports this module through the ``openff_evaluator.plugins`` entry point, in its client,
its server and its workers alike.
"""

import math
import os
import sys
from pathlib import Path
from typing import Any

import distributed
from openff.evaluator import properties
from openff.evaluator.attributes import UNDEFINED
from openff.evaluator.backends.dask import BaseDaskBackend, DaskLocalCluster
from openff.evaluator.datasets import PhysicalProperty, PhysicalPropertyDataSet
from openff.evaluator.forcefield import ForceFieldSource, SmirnoffForceFieldSource
from openff.evaluator.layers import register_calculation_schema
from openff.evaluator.layers.simulation import SimulationLayer, SimulationSchema
from openff.evaluator.substances import Component, MoleFraction, Substance
from openff.evaluator.thermodynamics import ThermodynamicState
from openff.evaluator.utils.observables import Observable
from openff.evaluator.workflow import Protocol, WorkflowSchema, workflow_protocol
from openff.evaluator.workflow.attributes import InputAttribute, OutputAttribute
from openff.evaluator.workflow.utils import ProtocolPath
from openff.units import unit

from openff_gnncharges.toolkit import register
from openff_ml.errors import InputError
from openff_ml.hydration.settings import HydrationSettings

_KCAL = unit.kilocalorie / unit.mole


def _input(meaning: str, kind: Any, default: Any = UNDEFINED) -> Any:
    return InputAttribute(docstring=meaning, type_hint=kind, default_value=default)


@workflow_protocol()
class SolvationFreeEnergyProtocol(Protocol):
    """Runs `openff_ml.hydrate` for one solute and solvent, with the force field's own charges."""

    substance = _input("One solute in a pure solvent.", Substance)
    thermodynamic_state = _input("The temperature and the pressure.", ThermodynamicState)
    force_field_path = _input("The path of a serialised SmirnoffForceFieldSource.", str)
    target_uncertainty = _input("When to stop; infinite for the default.", unit.Quantity)
    gradient_parameters = _input("Must be empty: there are no gradients.", list, list)
    max_ns = _input("The most dynamics, in ns.", float, HydrationSettings.max_ns)
    seed = _input("Another gives an independent repeat.", int, HydrationSettings.seed)

    free_energy = OutputAttribute(docstring="That of moving from the gas.", type_hint=Observable)

    def _execute(self, directory: str, available_resources: Any) -> None:
        from openff_ml.forcefields import OWN_CHARGES
        from openff_ml.hydration.pipeline import hydrate
        from openff_ml.readers import smiles_record

        source = ForceFieldSource.from_json(self.force_field_path)
        if not isinstance(source, SmirnoffForceFieldSource) or self.gradient_parameters:
            raise InputError("A solvation free energy needs SMIRNOFF, and has no gradients.")
        solute, solvent = _split(self.substance)
        source.to_force_field().to_file(path := os.path.join(directory, "force-field.offxml"))
        target = self.target_uncertainty.m_as(_KCAL)
        settings = HydrationSettings(
            force_field=path,
            charge_method=OWN_CHARGES,
            solvent=solvent,
            temperature=self.thermodynamic_state.temperature.m_as("kelvin"),
            pressure=self.thermodynamic_state.pressure.m_as("bar"),
            # Evaluator drops a result over its tolerance, which rounding alone must not cause.
            uncertainty=0.99 * target if math.isfinite(target) else HydrationSettings.uncertainty,
            max_ns=self.max_ns,
            seed=self.seed,
        )
        (result,) = hydrate([smiles_record(solute)], directory, settings, workers=1).molecules
        if result["doubts"]:
            raise InputError(f"{solute} is unconverged. {' '.join(result['doubts'])}")
        value, error = ((result[x] * _KCAL).to("kJ / mol") for x in ("dg", "uncertainty"))
        self.free_energy = Observable(value.plus_minus(error))


def _split(substance: Any) -> tuple[str, str]:
    solutes = [c for c in substance if c.role == Component.Role.Solute]
    solvents = [c for c in substance if c.role == Component.Role.Solvent]
    amounts = [amount for c in solutes for amount in substance.get_amounts(c)]
    is_dilute = [(isinstance(amount, MoleFraction), amount.value) for amount in amounts]
    if len(solvents) != 1 or len(substance) != 2 or is_dilute != [(False, 1)]:
        raise InputError(f"{substance} is not exactly one Solute molecule in one Solvent.")
    return solutes[0].smiles, solvents[0].smiles


class SolvationFreeEnergy(PhysicalProperty):
    """G(solution) - G(gas) of one solute, at equal concentrations."""

    @classmethod
    def default_unit(cls) -> Any:
        """See Evaluator's ``PhysicalProperty``."""
        return unit.kilojoule / unit.mole

    @staticmethod
    def default_simulation_schema(
        absolute_tolerance: Any = UNDEFINED, relative_tolerance: Any = UNDEFINED
    ) -> Any:
        """Returns the schema. With no tolerance, it runs to our default uncertainty."""
        protocol = SolvationFreeEnergyProtocol("solvation_free_energy")
        for name in ("substance", "thermodynamic_state", "force_field_path", "target_uncertainty"):
            setattr(protocol, name, ProtocolPath(name, "global"))
        protocol.gradient_parameters = ProtocolPath("parameter_gradient_keys", "global")
        schema = SimulationSchema()
        schema.absolute_tolerance, schema.relative_tolerance = (
            absolute_tolerance,
            relative_tolerance,
        )
        schema.workflow_schema = WorkflowSchema()
        schema.workflow_schema.protocol_schemas = [protocol.schema]
        schema.workflow_schema.final_value_source = ProtocolPath("free_energy", protocol.id)
        return schema


class LoopbackCluster(DaskLocalCluster):
    """Evaluator's ``DaskLocalCluster``, less the dashboard that it opens on every interface."""

    def start(self) -> None:
        """See Evaluator's ``CalculationBackend``."""
        self._cluster = distributed.LocalCluster(
            n_workers=self._number_of_workers,
            threads_per_worker=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
        )
        if self._resources_per_worker.number_of_gpus:
            for index, worker in enumerate(self._cluster.workers.values()):
                self._gpu_device_indices_by_worker[worker.id] = str(index)
        BaseDaskBackend.start(self)


def load_data_set(path: str | os.PathLike[str]) -> Any:
    """Reads any file of `read_properties` as a ``PhysicalPropertyDataSet`` that a server takes.

    A plain table's values are taken to be in water at 298.15 K and 1 atm. An entry with no
    uncertainty gets an infinite one, as Evaluator 0.5.3 would lose its result.

    Raises:
        InputError: If any record cannot be used.
    """
    from openff_ml.properties.evaluator_json import to_evaluator_json
    from openff_ml.properties.reading import read_properties

    found, errors = read_properties(Path(path))
    if errors:
        raise InputError("\n".join(errors))
    in_water: dict[str, Any] = {
        "solvents": (("O", 1.0),),
        "temperature": 298.15,
        "pressure": 101.325,
    }
    found = [p if p.solvents else p._replace(**in_water) for p in found]
    found = [p._replace(uncertainty=math.inf) if p.uncertainty is None else p for p in found]
    return PhysicalPropertyDataSet.parse_json(to_evaluator_json(found))


register()
# Evaluator 0.4.3 and earlier have their own. Their files name this module, and so still load.
if not hasattr(properties, "SolvationFreeEnergy"):
    properties.SolvationFreeEnergy = SolvationFreeEnergy
    properties.solvation = sys.modules[f"{properties.__name__}.solvation"] = sys.modules[__name__]
    register_calculation_schema(
        SolvationFreeEnergy, SimulationLayer, SolvationFreeEnergy.default_simulation_schema
    )
