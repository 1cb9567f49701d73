"""Section 6: the direction as a function of λ, from the natural to the plain gradient."""

from dataclasses import dataclass

import numpy as np

from npgrad.base.types import Array
from npgrad.inspection.linear_system import LinearSystem, SectionSkipped, compute_angle


@dataclass(frozen=True)
class DampingSweep:
    """x = (F + λI)⁻¹g at each of the `dampings`, which include the update's. Arrays are (points,).

    to_natural, to_plain: its angle in degrees to the undamped F⁺g, and to g.
    above: how many of F's eigenvalues exceed λ. Along all other eigenvectors x is about g / λ.
    gain: gᵀx / √(xᵀFx), the predicted gain at a fixed KL, as a fraction of that of F⁺g.
    """

    dampings: Array
    to_natural: Array
    to_plain: Array
    above: Array
    gain: Array


def sweep_damping(system: LinearSystem, left_out: dict[str, str]) -> DampingSweep:
    """Return the directions for λ from 100 times below F's eigenvalues to 1,000 times above."""
    system.require_gradient()
    eigenvalues, g = system.spectrum  # g is in the basis of F's eigenvectors, where F is diagonal
    eigenvalues = eigenvalues[: len(g)]
    if not g.any():
        raise SectionSkipped("F is zero along g")
    exponents = np.arange(
        np.floor(np.log10(eigenvalues[-1])) - 2, np.log10(eigenvalues[0]) + 3, 0.25
    )
    dampings = np.union1d(10**exponents, [system.damping] if system.damping else [])
    directions = g / (eigenvalues + dampings[:, None])
    return DampingSweep(
        dampings=dampings,
        to_natural=np.array([compute_angle(x, g / eigenvalues) for x in directions]),
        to_plain=np.array([compute_angle(x, g) for x in directions]),
        above=(eigenvalues > dampings[:, None]).sum(axis=1),
        gain=directions @ g / np.sqrt(directions**2 @ eigenvalues * (g @ (g / eigenvalues))),
    )
