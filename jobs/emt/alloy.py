"""The bulk modulus and density of a random FCC alloy, from ASE's effective-medium theory.

EMT is a fast, rough potential. This shows how a simulator plugs in; it is no advice on alloys.
"""

import json
import sys

import numpy as np
from ase import units
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.data import atomic_numbers, reference_states
from ase.eos import EquationOfState

# Repeats of the four-atom cubic cell along each edge, and volumes on the equation of state.
SIZES = {"coarse": (2, 5), "medium": (3, 7), "fine": (5, 9)}


def properties(design):
    """Return the bulk modulus (GPa), density (g/cm³) and lattice constant (Å) of an alloy."""
    design = dict(design)
    repeats, points = SIZES[design.pop("fidelity", "medium")]
    spacing = sum(x * reference_states[atomic_numbers[name]]["a"] for name, x in design.items())
    atoms = bulk("Cu", "fcc", a=spacing, cubic=True).repeat(repeats)
    edges = np.rint(np.cumsum(list(design.values())) * len(atoms)).astype(int)
    symbols = np.repeat(list(design), np.diff(edges, prepend=0))
    atoms.set_chemical_symbols(np.random.default_rng(0).permutation(symbols))
    atoms.calc = EMT()

    cell, volumes, energies = atoms.get_cell(), [], []
    for stretch in np.linspace(0.96, 1.03, points):
        atoms.set_cell(cell * stretch, scale_atoms=True)
        volumes.append(atoms.get_volume())
        energies.append(atoms.get_potential_energy())
    volume, _, modulus = EquationOfState(volumes, energies).fit()
    density = atoms.get_masses().sum() / units.kg * 1e3 / (volume * 1e-24)
    atoms.set_cell(cell * (volume / cell.volume) ** (1 / 3), scale_atoms=True)
    atoms.write("alloy.xyz")
    lattice = volume ** (1 / 3) / repeats
    return {"modulus": modulus / units.GPa, "density": density, "lattice": lattice}


# As a command, it reads the design on standard input and prints the result as its last line.
if __name__ == "__main__":
    print(json.dumps(properties(json.load(sys.stdin))))
