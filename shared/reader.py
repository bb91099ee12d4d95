"""From a spec's files to a Cohort."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from outerfold.shared import data_leaks
from outerfold.shared.cohort import COVARIATES, MAIN_BLOCK, Cohort, Columns, Measurements, Role
from outerfold.shared.data_spec import DataSpec
from outerfold.shared.errors import InputError, choices, counted, listed, located, quoted
from outerfold.shared.features import parse_numbers, read_features
from outerfold.shared.joining import ABSENT, Joined, join, name_absent
from outerfold.shared.names import folded, folded_label, is_among, merge_spellings
from outerfold.shared.table import Source, Table, read_table

# Axes that agree to this share of their smallest step are one axis, written with other rounding.
AXIS_TOLERANCE = 0.02


@dataclass(frozen=True)
class Request:
    """A data spec, and what the rest of the spec needs read with it."""

    data: DataSpec
    site_column: str | None = None
    control_label: str | None = None

    @property
    def role_columns(self) -> dict[str, str]:
        site = {self.site_column: "validation.outer.leave_out"} if self.site_column else {}
        return site | self.data.role_columns


@dataclass(frozen=True)
class _Part:
    """The rows of one cohort file, or of one set of joined blocks."""

    X: np.ndarray
    columns: Columns
    role: np.ndarray
    file_row: np.ndarray
    patient: np.ndarray
    texts: dict[str, np.ndarray]


def read_cohort(request: Request, sources: Mapping[str, Source], simulated: bool = False) -> Cohort:
    data = request.data
    notes: list[str] = []

    def table(name: str) -> Table:
        return read_table(name, sources[name], request.role_columns)

    sheet = table(data.labels) if data.labels else None
    blocks = {block: table(name) for block, name in (data.blocks or {MAIN_BLOCK: str(data.file)}).items()}
    joined = join(list(blocks.values()), sheet, data.join_key)
    for column, key in request.role_columns.items():
        with located(key):
            joined.holder(column)
    for column in data.ignore:
        with located("data.ignore"):
            joined.holder(column)
    negative = _negative_labels(request, joined.text(data.label))
    parts = [_read_part(request, negative, joined, list(blocks), Role.STUDY, notes)]
    for key, other in data.others.items():
        if other.file:
            with located(f"data.{key}"):
                joined = join([table(other.file)], sheet, data.join_key)
                part = _read_part(request, negative, joined, list(blocks), Role[key.upper()], notes)
                parts.append(_with_columns(part, parts[0].columns))
    cohort = _assemble(request, negative, parts, notes, simulated)
    data_leaks.refuse_shared_patients(cohort)
    notes += data_leaks.note_twins(cohort) + data_leaks.note_giveaways(cohort)
    return cohort


def _negative_labels(request: Request, labels: np.ndarray) -> tuple[str, ...]:
    data = request.data
    present = merge_spellings(labels, "labels", [], folded_label)[1]
    control = (request.control_label,) if request.control_label else ()
    wanted = {"data.positive": data.positive, "data.negative": data.negative, "matched_control.control": control}
    claimed: dict[str, str] = {}
    for key, values in wanted.items():
        for value in values:
            if not is_among(present, (value,)).any():
                raise InputError(f'{key}: no row has the {data.label} "{value}". {choices(value, present)}')
            if claimed.setdefault(folded_label(value), key) != key:
                raise InputError(f'{key}: "{value}" is already {claimed[folded_label(value)]}.')
    if data.negative:
        return data.negative
    others = present[~is_among(present, (*data.positive, *control, ""))].tolist()
    if not others:
        raise InputError(f'data.positive: every row is positive. The column "{data.label}" needs a second class.')
    if len(others) > 1:
        raise InputError(
            f'data.negative: the column "{data.label}" also holds {quoted(others)}. '
            "Say which of them are negative; other rows are left out."
        )
    return tuple(others)


def _read_part(
    request: Request, negative: tuple[str, ...], joined: Joined, blocks: list[str], role: Role, notes: list[str]
) -> _Part:
    data = request.data
    labels = joined.text(data.label)
    is_control = is_among(labels, (request.control_label,) if request.control_label else ())
    is_classed = is_among(labels, data.positive + negative)
    present = np.array(joined.rows) != ABSENT
    if not (data.labels and any(other.file for other in data.others.values())):
        for block in range(len(blocks)):
            notes += name_absent(joined, block, is_classed)
    measured = present[: len(blocks)].all(axis=0)
    if data.labels:
        notes += name_absent(joined, len(blocks), measured & ~is_classed)
    if others := Counter(map(folded, labels[present.all(axis=0) & ~is_classed & ~is_control])):
        counts = (f'{count} "{name}"' if name else f"{count} without one" for name, count in sorted(others.items()))
        notes.append(f"Left out {counted(others.total(), 'row')} with another {data.label}: {listed(counts)}.")
    # A matched control need only be in the blocks that it corrects.
    kept = (is_classed & measured) | (is_control & present[: len(blocks)].any(axis=0))
    if not kept.any():
        raise InputError(f"No row has the {data.label} {quoted(data.positive + negative)}.")
    joined, roles = joined.where(kept), np.where(is_control[kept], Role.CONTROL, role)

    markers = {other.column for other in data.others.values()} if role == Role.STUDY else set()
    for key, other in data.others.items():
        if other.column in markers - {None}:
            marked = is_among(values := joined.text(str(other.column)), other.value) & (roles != Role.CONTROL)
            if not marked.any():
                remedy = choices(other.value[0], np.unique(values))
                raise InputError(f'data.{key}: no row has "{other.value[0]}" in "{other.column}". {remedy}')
            roles = np.where(marked, Role[key.upper()], roles)

    X, columns = _read_blocks(request, joined, blocks, notes)
    needed = [data.label, data.group, request.site_column, *data.covariates]
    texts = {column: joined.text(column, required=column not in data.covariates) for column in needed if column}
    if data.patient_column:
        patient = joined.text(data.patient_column, required=True)
    else:
        prefix = "" if role == Role.STUDY else f"{role.name.lower()} "
        patient = np.array([f"{prefix}row {row}" for row in joined.rows[0]])
    return _Part(X, columns, roles, joined.rows[0], patient, texts)


def _read_blocks(request: Request, joined: Joined, blocks: list[str], notes: list[str]) -> tuple[np.ndarray, Columns]:
    data = request.data
    # Whatever the sample sheet holds is no feature, even where a block repeats it.
    taken = [*request.role_columns, *data.ignore, *(joined.tables[-1].headers if data.labels else ())]
    values, columns = [], []
    for block, table, rows in zip(blocks, joined.tables, joined.rows, strict=False):
        features = read_features(table, rows[rows != ABSENT], taken, data.missing, data.axis == "headers")
        values.append(np.full((len(rows), len(features.names)), np.nan))
        values[-1][rows != ABSENT] = features.values
        columns.append(Columns.of_block(block, features.names, features.axis))
        if features.unused:
            notes.append(f"{table.name}: not used as features: {quoted(features.unused)}.")
    return np.hstack(values), Columns.joined(columns)


def _with_columns(part: _Part, wanted: Columns) -> _Part:
    """The part with the main cohort's columns, in their order."""
    axis, other = wanted.axis, part.columns.axis
    if axis is not None:
        tolerance = AXIS_TOLERANCE * np.diff(axis).min(initial=np.ptp(axis))
        if other is None or len(other) != len(axis) or np.abs(other - axis).max() > tolerance:
            found = "no axis" if other is None else f"{len(other)} points from {other[0]:g} to {other[-1]:g}"
            raise InputError(
                f"This file has {found}, and the main cohort has {len(axis)} from {axis[0]:g} to {axis[-1]:g}. "
                "Put both on one axis."
            )
        return part
    if part.columns.name.tolist() == wanted.name.tolist():
        return part
    place = {folded(name): i for i, name in enumerate(part.columns.name)}
    if lacking := [name for name in wanted.name if folded(name) not in place]:
        raise InputError(f"This file lacks {counted(len(lacking), 'column')} of the main cohort: {quoted(lacking)}.")
    if len(place) < len(part.columns):
        raise InputError("This file repeats column names, so its columns must be in the main cohort's order.")
    X = part.X[:, [place[folded(name)] for name in wanted.name]]
    return _Part(X, wanted, part.role, part.file_row, part.patient, part.texts)


def _assemble(
    request: Request, negative: tuple[str, ...], parts: list[_Part], notes: list[str], simulated: bool
) -> Cohort:
    data = request.data
    X, role, file_row, ids = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("X", "role", "file_row", "patient")
    )
    texts = {column: np.concatenate([part.texts[column] for part in parts]) for column in parts[0].texts}
    merge_spellings(texts[data.label], "labels", notes, folded_label)
    label = is_among(texts[data.label], data.positive).astype(np.int64)
    patient, patient_ids = merge_spellings(ids, "patient ids", notes)
    group = merge_spellings(texts[data.group], "groups", notes)[0] if data.group else patient
    if len(split := _with_several(patient, group)):
        raise InputError(f'data.group: patient "{patient_ids[split[0]]}" is in more than one {data.group}.')
    scored = role != Role.CONTROL
    if len(paired := _with_several(patient[scored], label[scored])):
        notes.append(
            f"Both labels occur in {counted(len(paired), 'patient')} ({quoted(patient_ids[paired], 5)}). Each stays "
            "on one side of every split, and gets one score for each label."
        )
    columns = parts[0].columns
    if data.covariates:
        encoded = dict(pair for name in data.covariates for pair in _encode_covariate(name, texts[name], data.missing))
        X = np.column_stack([X, *encoded.values()])
        columns = Columns.joined([columns, Columns.of_block(COVARIATES, list(encoded), None)])
    contents = np.array([hashlib.sha256(row.tobytes()).hexdigest() for row in X])
    order = np.lexsort((contents, label, patient, group, role))
    site = None
    if request.site_column:
        site_codes, sites = merge_spellings(texts[request.site_column], "sites", notes)
        site = sites[site_codes][order]
    measurements = Measurements(X[order], columns, label[order], patient[order], group[order], role[order])
    class_names = " or ".join(negative), " or ".join(data.positive)
    return Cohort(measurements, patient_ids[patient][order], file_row[order], class_names, site, notes, simulated)


def _with_several(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The codes that occur with more than one value."""
    distinct, counts = np.unique(np.unique(np.column_stack([codes, values]), axis=0)[:, 0], return_counts=True)
    return distinct[counts > 1]


def _encode_covariate(name: str, texts: np.ndarray, missing: tuple[str, ...]) -> list[tuple[str, np.ndarray]]:
    """A number as it is, and a category as one 0/1 column for each of its values."""
    known = ~is_among(texts, missing)
    values = np.where(known, parse_numbers(np.char.replace(texts, ",", "."), "."), np.nan)
    odd = texts[known & ~np.isfinite(values)]
    if not len(odd):
        return [(name, values)]
    if 2 * len(odd) < known.sum() or "" in np.char.strip(odd):
        raise InputError(
            f'data.covariates: "{name}" has the unusable value "{min(odd)}". Correct it, or list it in data.missing.'
        )
    codes, levels = merge_spellings(texts, name, [])
    return [(f"{name}={levels[code]}", np.where(known, codes == code, np.nan)) for code in np.unique(codes[known])]
