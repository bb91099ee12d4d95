"""Which of a table's columns are features, and their values."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from outerfold.shared.errors import InputError, counted, quoted
from outerfold.shared.names import folded
from outerfold.shared.table import Table

# 1650, 1650.5, 1650,5, 1.65e3, X1650 (as R writes it) and 1650 cm-1.
AXIS_HEADER = re.compile(
    r"x?(-?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)[(\[]?(?:cm-1|cm\^-1|cm⁻¹|1/cm|nm|ppm)?[)\]]?", re.IGNORECASE
)
SAVED_INDEX = re.compile(r"|Unnamed: \d+(\.\d+)?")
EMPTY_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "-")


@dataclass(frozen=True)
class Features:
    values: np.ndarray
    names: list[str]
    # Ascending. None where the columns are no spectrum.
    axis: np.ndarray | None
    # The headers of columns that have no role and are no features either.
    unused: list[str]


def read_features(
    table: Table, rows: np.ndarray, taken: Collection[str] = (), missing: Collection[str] = (), spectral: bool = True
) -> Features:
    """The features of these rows. `taken` columns have a role; cells equal to one of `missing` become NaN."""
    roles = {folded(name) for name in taken}
    free = [i for i, h in enumerate(table.headers) if folded(h) not in roles and not SAVED_INDEX.fullmatch(h)]
    positions = {i: x for i in free if spectral and (x := _position(table.headers[i])) is not None}
    typed = [dtype.kind in "fiub" for dtype in table.cells.dtypes]
    named = [i for i in free if i not in positions and (typed[i] or _is_mostly_numbers(table, i, missing))]
    axis = _checked_axis(table, positions, named) if positions else None
    if axis is None:
        counters = _row_counters(table, [i for i in named if typed[i]])
        chosen = [i for i in named if i not in counters]
    else:
        chosen = sorted(positions, key=positions.__getitem__)
    if not chosen:
        raise InputError(f"{table.name} has no column of numbers to use as a feature.")
    unused = [table.headers[i] for i in sorted(set(free) - set(chosen))]
    unused += [f"column {i + 1}, which has no header" for i, h in enumerate(table.headers) if i and not h and typed[i]]
    names = [table.headers[i] for i in chosen] if axis is None else [f"{x:.10g}" for x in axis]
    return Features(numbers(table, chosen, rows, missing), names, axis, unused)


def numbers(table: Table, columns: list[int], rows: np.ndarray, missing: Collection[str] = ()) -> np.ndarray:
    cells = table.cells.iloc[rows, columns]
    typed = np.array([dtype.kind in "fiub" for dtype in cells.dtypes])
    declared = {folded(word) for word in missing}
    values, absent = np.empty(cells.shape), np.zeros(cells.shape, dtype=bool)
    values[:, typed] = cells.loc[:, typed].to_numpy(dtype=float, na_value=np.nan)
    if declared:
        absent[:, typed] = np.isnan(values[:, typed])
    for place in np.flatnonzero(~typed):
        text = table.text(columns[place])[rows]
        values[:, place] = parse_numbers(text, table.decimal)
        absent[:, place] = [folded(cell) in declared for cell in text]
    absent |= np.isin(values, parse_numbers(np.array(list(missing), dtype=str), "."))
    if len(bad := np.argwhere(~np.isfinite(values) & ~absent)):
        row, column = rows[bad[0][0]], columns[bad[0][1]]
        cell = str(table.text(column)[row]).strip()
        others = f" ({counted(len(bad), 'cell')} in all)" if len(bad) > 1 else ""
        raise InputError(
            f'{table.place(row)}, column "{table.headers[column]}": '
            + (f'"{cell}" is not a finite number' if cell else "the cell is empty")
            + f'{others}. Correct it, or set data.missing: ["{cell}"] and add the impute step.'
        )
    values[absent] = np.nan
    return values


def parse_numbers(text: np.ndarray, decimal: str) -> np.ndarray:
    # Where the comma marks decimals, a point could mark thousands, so it makes no number.
    marks = {"−": "-", ",": ".", ".": "?"} if decimal == "," else {"−": "-"}
    swaps = str.maketrans(marks)
    return np.array([_number(cell.translate(swaps)) for cell in text.tolist()])


def _number(cell: str) -> float:
    try:
        return np.nan if "_" in cell else float(cell)
    except ValueError:
        return np.nan


def _position(header: str) -> float | None:
    match = AXIS_HEADER.fullmatch("".join(header.split()))
    return float(match[1].replace(",", ".")) if match else None


def _is_mostly_numbers(table: Table, column: int, missing: Collection[str]) -> bool:
    """A few words among numbers are bad cells to report, not a reason to drop the column."""
    empty = {*EMPTY_WORDS, *map(folded, missing)}
    filled = [cell for cell in table.text(column) if folded(cell) not in empty]
    numeric = sum(bool(re.fullmatch(r"[-+−<>]?[\d.,' ]*\d[\d.,' ]*(e[-+]?\d+)? ?%?", folded(cell))) for cell in filled)
    return 2 * numeric >= len(filled) > 0


def _row_counters(table: Table, columns: list[int]) -> set[int]:
    """Running numbers follow the file's order, which often follows the diagnosis."""
    if len(table) < 10:
        return set()
    values = table.cells[columns].to_numpy(dtype=float, na_value=np.nan)
    whole = np.flatnonzero((values == np.round(values)).all(axis=0))
    steps, gaps = np.diff(values[:, whole], axis=0), np.diff(np.sort(values[:, whole], axis=0), axis=0)
    # In the file's order; or shuffled, with at most a few numbers left out.
    nearly_consecutive = (gaps > 0).all(axis=0) & (gaps.sum(axis=0) < len(table) + max(0, len(table) - 20) // 4)
    return {columns[i] for i in whole[(steps > 0).all(axis=0) | (steps < 0).all(axis=0) | nearly_consecutive]}


def _checked_axis(table: Table, positions: dict[int, float], named: list[int]) -> np.ndarray:
    remedy = "If the columns are not a spectrum, set data.axis: none"
    if len(positions) <= len(named):
        raise InputError(
            f"{table.name}: {counted(len(positions), 'header')} read as places on an axis "
            f"({quoted((table.headers[i] for i in positions), 3)}), and {len(named)} other columns hold numbers. "
            f"{remedy}; if they are, list the others in data.ignore."
        )
    if repeated := [x for x, count in Counter(positions.values()).items() if count > 1]:
        raise InputError(f"{table.name} has more than one column for {repeated[0]:g}. Remove the copies.")
    first, last = min(positions), max(positions)
    if blank := [i for i in range(first, last) if not table.headers[i]]:
        raise InputError(f"{table.name}: column {blank[0] + 1}, inside the spectrum, has no header. Give it one.")
    axis = np.array(list(positions.values()))
    rising = np.diff(axis) > 0
    # Regions pasted side by side turn around now and then; numeric gene ids do so all the time.
    if min(rising.sum(), (~rising).sum()) > max(3, len(axis) // 20):
        raise InputError(f"{table.name}: the headers are numbers in no order. {remedy}; if they are, sort them.")
    return np.sort(axis)
