"""Fixed elemental features, looked up in mendeleev. Only training needs them."""

import numpy as np
from mendeleev import element

from distopt.arrays import Floats
from distopt.problems.hea.alloys import ELEMENTS

# Physical properties that mendeleev has for all ten elements.
TABULATED = (
    "atomic_number",
    "atomic_weight",
    "group_id",
    "period",
    "pettifor_number",
    "mendeleev_number",
    "atomic_radius",
    "metallic_radius_c12",
    "covalent_radius_pyykko",
    "vdw_radius",
    "atomic_volume",
    "lattice_constant",
    "density",
    "en_pauling",
    "en_allen",
    "en_ghosh",
    "en_miedema",
    "miedema_molar_volume",
    "miedema_electron_density",
    "dipole_polarizability",
    "heat_of_formation",
    "boiling_point",
    "specific_heat_capacity",
    "molar_heat_capacity",
)


def elemental_features() -> Floats:
    """Return (elements, 30) features, each standardised over the ten elements."""
    table = np.array([_features_of(symbol) for symbol in ELEMENTS])
    return np.asarray((table - table.mean(axis=0)) / table.std(axis=0))


def _features_of(symbol: str) -> list[float]:
    atom = element(symbol)
    return [
        *(float(getattr(atom, name)) for name in TABULATED),
        *(atom.ionenergies[degree] for degree in (1, 2, 3)),
        atom.nvalence(),
        atom.ec.unpaired_electrons(),
        atom.zeff(),
    ]
