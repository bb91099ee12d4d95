"""Lining up blocks and a sample sheet by their ids."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from outerfold.shared.errors import InputError, counted, quoted
from outerfold.shared.names import folded
from outerfold.shared.table import Table

ABSENT = -1


@dataclass(frozen=True)
class Joined:
    """Tables side by side. `rows[i]` gives, for each joined row, its row in `tables[i]`, or ABSENT."""

    tables: list[Table]
    rows: list[np.ndarray]
    ids: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def where(self, kept: np.ndarray) -> "Joined":
        return Joined(self.tables, [rows[kept] for rows in self.rows], self.ids[kept])

    def text(self, column: str, required: bool = False) -> np.ndarray:
        """The column from whichever tables have it. They must agree."""
        self.holder(column)
        values = [""] * len(self)
        for table, rows in zip(self.tables, self.rows, strict=True):
            if (found := table.find(column)) is None:
                continue
            cells = table.text(found).tolist()
            for i in np.flatnonzero(rows != ABSENT):
                cell = cells[rows[i]]
                if values[i].strip() and cell.strip() and folded(cell) != folded(values[i]):
                    raise InputError(
                        f'{table.place(rows[i])} gives "{self.ids[i]}" the {column} "{cell}", '
                        f'and another file gives "{values[i]}". Correct one of them.'
                    )
                values[i] = values[i] if values[i].strip() else cell
        if required and (empty := [i for i, value in enumerate(values) if not value.strip()]):
            raise InputError(f'{self.place(empty[0])} has nothing in the column "{column}". Fill it in.')
        return np.array(values, dtype=str)

    def holder(self, column: str) -> Table:
        for table in reversed(self.tables):
            if table.find(column) is not None:
                return table
        self.tables[-1].require(column)
        raise AssertionError("require raises for a column that is not there")

    def place(self, row: int) -> str:
        return next(t.place(rows[row]) for t, rows in zip(self.tables, self.rows, strict=True) if rows[row] != ABSENT)


def join(blocks: list[Table], sheet: Table | None, key: str | None) -> Joined:
    """One row for each row of a single block, or for each id in several. The sheet comes last."""
    tables = blocks + ([sheet] if sheet else [])
    if len(tables) == 1 or key is None:
        return Joined(tables, [np.arange(len(tables[0]))], np.arange(len(tables[0])).astype(str))
    ids = [_ids(table, key, unique=len(blocks) > 1 or table is sheet) for table in tables]
    known: set[str] = set()
    shown = []
    for table_ids in ids:
        shown += [text for text in table_ids if folded(text) not in known]
        known.update(map(folded, table_ids))
    rows = []
    for table_ids in ids:
        row_of = {folded(text): row for row, text in enumerate(table_ids)}
        rows.append(np.array([row_of.get(folded(text), ABSENT) for text in shown]))
    # The first block's ids may repeat, and its rows lead in their own order.
    rows[0][: len(tables[0])] = np.arange(len(tables[0]))
    if not np.all(np.array(rows) != ABSENT, axis=0).any():
        examples = "; ".join(f"{t.name} has {quoted(i, 2)}" for t, i in zip(tables, ids, strict=True))
        raise InputError(f'No id in the column "{key}" is in all the files: {examples}.')
    return Joined(tables, rows, np.array(shown, dtype=str))


def name_absent(joined: Joined, table: int, among: np.ndarray) -> list[str]:
    absent = list(dict.fromkeys(joined.ids[among & (joined.rows[table] == ABSENT)].tolist()))
    if not absent:
        return []
    name = joined.tables[table].name
    return [f"Left out {counted(len(absent), 'sample')} that {name} lacks: {quoted(absent, 20)}."]


def _ids(table: Table, key: str, unique: bool) -> list[str]:
    ids = [text.strip() for text in table.text(table.require(key)).tolist()]
    if "" in ids:
        raise InputError(f'{table.place(ids.index(""))} has nothing in the column "{key}". Fill it in.')
    counts = Counter(map(folded, ids))
    if unique and (repeated := [text for text in ids if counts[folded(text)] > 1]):
        raise InputError(
            f'{table.name} has "{repeated[0]}" in more than one row, so the files cannot be joined on "{key}". '
            "Set data.sample to a column with one id for each row."
        )
    return ids
