"""`outerfold inspect`: what is read from a table, and which columns look like its label and patient."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from outerfold.shared.errors import counted, listed
from outerfold.shared.features import EMPTY_WORDS, read_features
from outerfold.shared.names import folded, folded_label, merge_spellings
from outerfold.shared.table import read_table

ROLE_NAMES = {
    "label": re.compile(r"diagnosis|label|class|disease|status|outcome|condition|group|target|y"),
    "patient": re.compile(r"(patient|subject|donor|participant|person)([ _.-]?(id|no|number|code))?|pid"),
    "sample": re.compile(r"(sample|specimen|spectrum)([ _.-]?(id|no|name|number))?|id"),
}
MOST_CLASSES = 12


def inspect_file(file: Path) -> dict[str, Any]:
    table = read_table(str(file), file)
    named = {role: [h for h in table.headers if pattern.fullmatch(folded(h))] for role, pattern in ROLE_NAMES.items()}
    taken = [header for headers in named.values() for header in headers]
    if taken:
        table = read_table(str(file), file, taken)
    features = read_features(table, np.arange(len(table)), taken, missing=EMPTY_WORDS)
    columns: dict[str, Any] = {}
    problems: list[str] = []
    for header in filter(None, [*taken, *features.unused]):
        fold = folded_label if header in named["label"] else folded
        codes, values = merge_spellings(table.text(table.headers.index(header)), f"values of {header}", problems, fold)
        counts = dict(Counter(values[codes].tolist()).most_common())
        columns[header] = {"distinct": len(counts), "counts": counts if len(counts) <= MOST_CLASSES else None}
    if len(gaps := np.argwhere(np.isnan(features.values))):
        place = f'{table.place(gaps[0][0])}, column "{features.names[gaps[0][1]]}"'
        problems.append(f"{counted(len(gaps), 'value')} missing, first at {place}. See data.missing and impute.")
    if constant := int(np.count_nonzero(np.ptp(features.values, axis=0) == 0)):
        problems.append(f"{counted(constant, 'feature')} with the same value in every row.")
    labels = [name for name in (*named["label"], *columns) if 1 < columns[name]["distinct"] <= MOST_CLASSES]
    return {
        "rows": len(table),
        "features": len(features.names),
        "axis": None if features.axis is None else features.axis.tolist(),
        "names": features.names if features.axis is None else None,
        "first_row": [None if np.isnan(value) else value for value in features.values[0].tolist()],
        "columns": columns,
        "label": next((name for name in labels if name not in named["patient"] + named["sample"]), None),
        "patient": next(iter(named["patient"]), None),
        "sample": next(iter(named["sample"]), None),
        "problems": problems,
    }


def inspection_lines(found: dict[str, Any]) -> list[str]:
    axis = found["axis"]
    kind = f"a spectrum from {axis[0]:g} to {axis[-1]:g}" if axis else listed(found["names"], 4)
    lines = [f"{counted(found['rows'], 'row')} of {counted(found['features'], 'feature')}: {kind}"]
    for name, column in found["columns"].items():
        role = "".join(f" (looks like the {role})" for role in ROLE_NAMES if found[role] == name)
        counts = listed((f'{count} "{value}"' for value, count in (column["counts"] or {}).items()), MOST_CLASSES)
        lines.append(f"{name}{role}: {counts or counted(column['distinct'], 'value')}")
    return lines + [f"Problem: {problem}" for problem in found["problems"]]
