"""Simulated gene expression, and simulated blocks for fusion."""

from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field

from outerfold.methods.simulate import Effect, Extra, Patients, Simulator, bands, cohort_marks, cohort_table


def _correlated(case: np.ndarray, columns: int, informative: int, shift: float, rng: np.random.Generator) -> np.ndarray:
    """Standard normal columns in co-regulated modules of about ten. A few are shifted in the cases."""
    modules = rng.standard_normal((len(case), columns // 10 + 1))[:, rng.integers(columns // 10 + 1, size=columns)]
    tie = rng.uniform(0, 0.97, columns)
    values = tie * modules + np.sqrt(1 - tie**2) * rng.standard_normal(modules.shape)
    values[:, rng.permutation(columns)[:informative]] += shift * case[:, None]
    return values


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{i + 1}" for i in range(count)]


class GeneExpression(Simulator):
    """Simulated log expression of co-regulated genes, of which 2% differ between the classes."""

    name = "gene_expression"

    patients: Patients = 62
    genes: Annotated[int, Field(ge=1, le=100_000, description="Genes.")] = 2000
    effect: Effect = 1.0

    def tables(self) -> dict[str, pd.DataFrame]:
        rng, patient = np.random.default_rng(self.random_state), np.arange(self.patients)
        values = _correlated(patient % 2, self.genes, self.genes // 50 + 1, self.effect, rng)
        values = rng.normal(8, 1.5, self.genes) + rng.uniform(0.4, 1.2, self.genes) * values
        return {self.blocks[0]: cohort_table(values, _numbered("gene", self.genes), patient, patient % 2)}

    def size(self) -> int:
        return self.patients * self.genes


class Concentrations(Simulator):
    """Simulated concentrations in three blocks: `bm` (CEA and TIMP1), `pf` (7 columns) and `nmr` (455)."""

    name = "concentrations"
    blocks = ("bm", "pf", "nmr")

    patients: Patients = 78
    effect: Effect = 1.0
    extra_patients: Extra = 0

    def tables(self) -> dict[str, pd.DataFrame]:
        rng, patient = np.random.default_rng(self.random_state), np.arange(self.patients + self.extra_patients)
        layout = (["CEA", "TIMP1"], 1), (_numbered("pf", 7), 2), (_numbered("nmr", 455), 25)
        tables = {}
        for block, (names, informative) in zip(self.blocks, layout, strict=True):
            values = 2 ** (4 + 0.5 * _correlated(patient % 2, len(names), informative, 0.7 * self.effect, rng))
            tables[block] = cohort_table(values, names, patient, patient % 2, **cohort_marks(patient, self.patients))
        return tables


class MatchedPlasma(Simulator):
    """Simulated matched sets (column `set`) of a case, a control and a `healthy` person, in three raw blocks.

    `bm` holds CEA and TIMP1; `eem` 12 × 20 fluorescence of three fluorophores; `nmr` a peak at each of 1 to 8 ppm.
    """

    name = "matched_plasma"
    blocks = ("bm", "eem", "nmr")

    sets: Annotated[int, Field(ge=4, le=3000, description="Matched sets of three.")] = 47
    effect: Effect = 1.0

    def tables(self) -> dict[str, pd.DataFrame]:
        rng, patient = np.random.default_rng(self.random_state), np.arange(3 * self.sets)
        label, matched = patient % 3, patient // 3

        def amounts(columns: int, informative: int) -> np.ndarray:
            return 2 ** (0.3 * _correlated(label == 1, columns, informative, self.effect, rng))

        # Age and sex move the markers of a whole set, which is what the matched control corrects.
        markers = 5 * amounts(2, 1) * 2 ** rng.normal(0, 0.6, (self.sets, 2))[matched]
        excitation = bands(np.arange(12.0), np.array([2, 5, 9]), 2)
        emission = bands(np.arange(20.0), np.array([5, 10, 15]), 3)
        eem = np.einsum("pf,fx,fm->pxm", amounts(3, 1), excitation, emission).reshape(len(patient), -1)
        ppm = np.arange(50, 851) / 100
        peaks = bands(ppm, rng.normal(np.arange(1, 9), 0.03, (len(patient), 8)), 0.03)
        nmr = np.einsum("pk,pkx->px", amounts(8, 2), peaks)
        columns: tuple[ArrayLike, ...] = ["CEA", "TIMP1"], _numbered("eem", 240), ppm
        values = markers, rng.normal(eem, 0.01), rng.normal(nmr, 0.01)
        return {
            block: cohort_table(v, names, patient, label, set=matched + 1)
            for block, v, names in zip(self.blocks, values, columns, strict=True)
        }
