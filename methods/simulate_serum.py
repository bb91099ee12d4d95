"""Simulated serum FTIR spectra."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from outerfold.methods.simulate import Effect, Extra, Patients, Simulator, cohort_marks, cohort_table

# Centre and half width in cm⁻¹, absorbance, and the kind of molecule, after dried serum's main bands.
SERUM_BANDS = (
    (3400, 130, 0.10, "water"),
    (3282, 85, 0.30, "protein"),
    (3065, 45, 0.06, "protein"),
    (3010, 12, 0.01, "lipid"),
    (2958, 16, 0.09, "protein"),
    (2928, 18, 0.10, "lipid"),
    (2872, 12, 0.04, "protein"),
    (2853, 10, 0.04, "lipid"),
    (1740, 12, 0.03, "lipid"),
    (1652, 24, 0.55, "protein"),
    (1632, 16, 0.25, "sheet"),
    (1538, 26, 0.52, "protein"),
    (1453, 18, 0.13, "lipid"),
    (1398, 22, 0.20, "protein"),
    (1311, 24, 0.10, "protein"),
    (1242, 26, 0.13, "phosphate"),
    (1168, 16, 0.05, "lipid"),
    (1120, 18, 0.04, "sugar"),
    (1078, 20, 0.08, "phosphate"),
    (1032, 20, 0.06, "sugar"),
    (928, 20, 0.02, "sugar"),
    (698, 45, 0.12, "protein"),
    (560, 110, 0.20, "water"),
)
# The sd of each kind's log concentration between patients, and the cases' shift in units of that sd.
SERUM_VARIATION = {
    "protein": (0.05, -0.3),
    "sheet": (0.08, 0.9),
    "lipid": (0.18, -0.7),
    "phosphate": (0.08, 0.7),
    "sugar": (0.15, 0.7),
    "water": (0.10, 0.0),
}


class SerumFTIR(Simulator):
    """Simulated ATR-FTIR spectra of dried serum from 4000 to 450 cm⁻¹, three to a well."""

    name = "serum_ftir"

    patients: Patients = 100
    replicates: Annotated[int, Field(ge=1, le=100, description="Spectra for each patient.")] = 9
    spacing: Annotated[float, Field(ge=0.5, le=100, description="Distance between points, in cm⁻¹.")] = 1.0
    effect: Effect = 1.0
    extra_patients: Extra = 0

    def tables(self) -> dict[str, pd.DataFrame]:
        rng = np.random.default_rng(self.random_state)
        axis = 4000 - self.spacing * np.arange(int(3550 / self.spacing) + 1)
        case = np.arange(self.patients + self.extra_patients) % 2
        spectra = np.vstack([self._patient(axis, self.effect * is_case, rng) for is_case in case])
        patient = np.arange(len(case)).repeat(self.replicates)
        marks = cohort_marks(patient, self.patients)
        return {self.blocks[0]: cohort_table(spectra, axis, patient, case[patient], **marks)}

    def size(self) -> int:
        return int((self.patients + self.extra_patients) * self.replicates * 3551 / self.spacing)

    def _patient(self, axis: np.ndarray, effect: float, rng: np.random.Generator) -> np.ndarray:
        centre, width, height = np.array([band[:3] for band in SERUM_BANDS]).T
        level = {kind: sd * (rng.normal() + effect * shift) for kind, (sd, shift) in SERUM_VARIATION.items()}
        log_amount = np.array([level[band[3]] for band in SERUM_BANDS]) + rng.normal(0, 0.03, len(centre))
        distance = (axis - rng.normal(centre, 0.5, len(centre))[:, None]) / width[:, None]
        bands = 0.75 * 2.0 ** -(distance**2) + 0.25 / (1 + distance**2)

        well = np.arange(self.replicates) // 3
        drying = rng.normal(0, 0.015, (well[-1] + 1, len(centre)))[well]
        thickness = rng.normal(0, 0.12, well[-1] + 1)[well] + rng.normal(0, 0.01, len(well))
        pure = (height * np.exp(log_amount + drying + thickness[:, None])) @ bands

        position = (axis - 2225) / 1775
        scatter = rng.normal(0, (0.01, 0.006, 0.004), (len(well), 3)) @ position ** np.arange(3)[:, None]
        carbon_dioxide = rng.normal(0, 0.004, (len(well), 1)) * 2.0 ** -(((axis - 2350) / 20) ** 2)
        noise = rng.normal(size=pure.shape) * 4e-4 * (1 + 8 * position**16)
        return pure + scatter + carbon_dioxide + noise
