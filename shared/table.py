"""A delimited text file or a DataFrame, as named columns that can say where a bad cell is."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from outerfold.shared.errors import InputError, choices, quoted
from outerfold.shared.names import folded

Source = Path | bytes | pd.DataFrame
SAMPLED_LINES = 30
DECIMAL_COMMA = re.compile(r"\s*[-+]?\d*,\d+([eE][-+]?\d+)?\s*")
THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")


@dataclass(frozen=True)
class Table:
    name: str
    headers: list[str]
    # Columns are numbered, since headers may be blank or repeated.
    cells: pd.DataFrame
    lines: list[int] | None = None
    decimal: str = "."

    def __len__(self) -> int:
        return len(self.cells)

    def find(self, column: str) -> int | None:
        wanted = folded(column)
        found = [i for i, header in enumerate(self.headers) if folded(header) == wanted]
        if len(found) > 1:
            raise InputError(f'{self.name} has {len(found)} columns named "{column}". Rename all but one.')
        return found[0] if found else None

    def require(self, column: str) -> int:
        if (found := self.find(column)) is None:
            words = [header for header in self.headers if header[:1].isalpha()]
            remedy = choices(column, words) if words else "Its first row must name the columns."
            raise InputError(f'{self.name} has no column "{column}". {remedy}')
        return found

    def text(self, column: int) -> np.ndarray:
        return np.array([_as_text(cell) for cell in self.cells[column]], dtype=str)

    def place(self, row: int) -> str:
        return f"{self.name}, line {self.lines[row]}" if self.lines else f"{self.name}, row {row}"


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(name: str, content: bytes) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f'{name} is not UTF-8 text. Save it as UTF-8 (in Excel: "CSV UTF-8").') from None


def read_table(name: str, source: Source, text_columns: Collection[str] = ()) -> Table:
    """`text_columns` are kept as written, so that the ids 007, 7 and NA stay three ids."""
    name = PurePath(name).name
    if isinstance(source, pd.DataFrame):
        return _from_frame(name, source)
    text = read_text(name, read_bytes(source) if isinstance(source, Path) else source)
    try:
        return _from_text(name, text, {folded(column) for column in text_columns})
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"{name} is not a table that can be read: {str(error).strip()}") from None


def frame_as_csv(frame: pd.DataFrame) -> bytes:
    """A file that reads as the same table. Single precision is widened first, as it is when read directly."""
    frame = _with_named_index(frame)
    widened = {name: float for name, dtype in frame.dtypes.items() if dtype.kind == "f" and dtype != "float64"}
    return frame.astype(widened).to_csv(index=False).encode()


def _with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return pd.concat([frame.index.to_frame()[named], frame], axis=1).reset_index(drop=True) if named else frame


def _from_frame(name: str, frame: pd.DataFrame) -> Table:
    frame = _with_named_index(frame)
    if frame.empty:
        raise InputError(f"The DataFrame has no data: its shape is {frame.shape}.")
    cells = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
    return Table(name, [str(header).strip() for header in frame.columns], cells)


def _from_text(name: str, text: str, text_columns: set[str]) -> Table:
    numbered = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;"')]
    if len(numbered) < 2:
        raise InputError(f"{name} has no data: it needs a row of column names and rows below it.")
    sample = [line for _, line in numbered[:SAMPLED_LINES]]
    delimiter = _delimiter(sample)
    rows = [next(csv.reader([line], delimiter=delimiter)) for line in sample]
    top = _header_row(rows, text_columns)
    headers, body = [header.strip() for header in rows[top]], numbered[top + 1 :]
    if not body:
        raise InputError(f"{name} has no rows below its column names.")
    for number, line in body:
        # A short row needs no check here: its last cells are empty, and are reported where they are used.
        if line.rstrip(delimiter).count(delimiter) >= len(headers):
            cells = next(csv.reader([line], delimiter=delimiter))
            if any(cell.strip() for cell in cells[len(headers) :]):
                raise InputError(
                    f"{name}, line {number} has {len(cells)} cells, and there are {len(headers)} column names."
                )
    decimal = _decimal_mark(name, rows[top + 1 :], delimiter)
    frame = pd.read_csv(
        io.StringIO("\n".join([delimiter.join(map(str, range(len(headers)))), *(line for _, line in body)])),
        sep=delimiter,
        decimal=decimal,
        usecols=range(len(headers)),
        index_col=False,
        converters={i: str for i, header in enumerate(headers) if folded(header) in text_columns},
        na_filter=False,
        low_memory=False,
    ).set_axis(range(len(headers)), axis=1)
    whole = [(number, line) for number, line in body if line.count(delimiter) >= len(headers) - 1]
    if len(whole) > len(frame):
        number = next((number for number, line in whole if line.count('"') % 2), whole[0][0])
        raise InputError(f'{name}, line {number} opens a quotation mark (") that swallows the rows below. Remove it.')
    # A quoted cell may hold a line break, after which rows and lines no longer match.
    return Table(name, headers, frame, [n for n, _ in body] if len(frame) == len(body) else None, decimal)


def _delimiter(lines: list[str]) -> str:
    """Tabs and semicolons come first, because commas may be decimal marks."""
    widths = {mark: Counter(line.count(mark) for line in reversed(lines)).most_common(1)[0][0] for mark in "\t;,"}
    return next(mark for mark, width in widths.items() if 2 * width >= max(widths.values()))


def _header_row(rows: list[list[str]], expected: set[str]) -> int:
    """Skip any title above the column names."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    wide = [i for i, count in enumerate(filled) if 2 * count > max(filled)] or [0]
    return next((i for i in wide if expected & {folded(cell) for cell in rows[i]}), wide[0])


def _decimal_mark(name: str, rows: list[list[str]], delimiter: str) -> str:
    cells = [cell for row in rows for cell in row[:200]]
    commas = [cell for cell in cells if DECIMAL_COMMA.fullmatch(cell)]
    if len(commas) <= sum(bool(re.fullmatch(r"\s*[-+]?\d*\.\d+\S*\s*", cell)) for cell in cells):
        return "."
    if delimiter != ";" and all(map(THOUSANDS.fullmatch, commas)):
        raise InputError(
            f"{name}: in {quoted(commas, 2)} the comma could mark decimals or thousands. "
            "Save the numbers with a decimal point and no thousands mark."
        )
    return ","


def _as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if pd.isna(cell) else str(cell)
