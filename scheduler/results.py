"""A finished study's results: the output folder's files, and tables made from them."""

import io
import json
import os
import re
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from outerfold.shared.errors import InputError, quoted
from outerfold.shared.store import write_whole
from outerfold.shared.table import frame_as_csv, read_bytes

RESULTS_FORMAT = 1
# results.json is last, so that a folder that has it is whole.
OUTPUT_FILES = ("predictions.csv", "splits.csv", "spec.yaml", "report.html", "results.json")
Folder = str | os.PathLike[str]


def as_spreadsheet_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    return f"'{text}" if re.match(r"\s*[=+\-@']", text) else text


class Results:
    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files
        # DataFrames that the study ran on. They are saved with it, so that its spec.yaml can run.
        self.frames: dict[str, pd.DataFrame] = {}
        self.data: dict[str, Any] = json.loads(files["results.json"])
        if self.data["format"] > RESULTS_FORMAT:
            raise InputError("These results were written by a newer Outerfold. Upgrade this one.")

    @classmethod
    def load(cls, folder: Folder) -> Self:
        return cls({name: read_bytes(Path(folder) / name) for name in OUTPUT_FILES})

    def save(self, folder: Folder) -> None:
        """Write the output folder. Other results that are there are first copied to its subfolder `earlier`."""
        check_output_folder(Path(folder))
        self._set_aside(Path(folder))
        for name, frame in self.frames.items():
            write_whole(Path(folder, name), frame_as_csv(frame), replace=True)
        self.write(Path(folder))

    def _set_aside(self, folder: Path) -> None:
        predictions = folder / "predictions.csv"
        if not predictions.exists() or predictions.read_bytes() == self.files["predictions.csv"]:
            return
        aside = folder / "earlier" / datetime.fromtimestamp(predictions.stat().st_mtime).strftime("%Y%m%d-%H%M%S-%f")
        for path in [*(folder / name for name in OUTPUT_FILES), *folder.glob("input-*.csv")]:
            if path.exists():
                write_whole(aside / path.name, path.read_bytes(), replace=False)

    def write(self, folder: Path) -> None:
        for name in sorted(self.files, key=lambda name: name == "results.json"):
            write_whole(folder / name, self.files[name], replace=True)

    @property
    def arms(self) -> dict[str, dict[str, Any]]:
        return self.data["arms"]

    @property
    def complete(self) -> bool:
        return self.data["complete"]

    @property
    def tasks(self) -> dict[str, int]:
        return self.data["tasks"]

    @property
    def warnings(self) -> list[str]:
        return self.data["warnings"]

    @property
    def comparisons(self) -> pd.DataFrame:
        columns = ["arm", "baseline", "difference", "ci", "p", "p_adjusted", "splits"]
        return pd.DataFrame(self.data["comparisons"], columns=columns)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self._table("predictions.csv", {"arm": _own_text, "patient": _own_text})

    @cached_property
    def splits(self) -> pd.DataFrame:
        return self._table("splits.csv", {"patient": _own_text}).astype({"inner_fold": "Int64"})

    def summary(self) -> pd.DataFrame:
        """One row for each arm. The difference, and its interval and p, are of patient AUC against the baseline."""
        compared = {comparison["arm"]: comparison for comparison in self.data["comparisons"]}
        rows = {}
        for name, arm in self.arms.items():
            patient, spectrum, versus = arm["auc_patient"] or {}, arm["auc_spectrum"] or {}, compared.get(name, {})
            rows[name] = {
                "auc_patient": patient.get("mean"),
                **dict(zip(("ci_low", "ci_high"), patient.get("ci", (None, None)), strict=True)),
                "sd": patient.get("sd"),
                "auc_spectrum": spectrum.get("mean"),
                "baseline": versus.get("baseline"),
                "difference": versus.get("difference"),
                **dict(zip(("difference_low", "difference_high"), versus.get("ci", (None, None)), strict=True)),
                "p_adjusted": versus.get("p_adjusted"),
                "splits": arm["splits"],
                "complete": arm["complete"],
            }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("arm")
        return table.astype(dict.fromkeys(table.columns.difference(["baseline", "splits", "complete"]), float))

    def __repr__(self) -> str:
        return "\n".join([f"Results of {self.data['name']}", self.summary().round(3).to_string(), *self.warnings])

    def _table(self, name: str, converters: dict[Any, Any]) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(self.files[name]), converters=converters, keep_default_na=False, na_values={"inner_fold": [""]}
        )


def _own_text(cell: str) -> str:
    return cell.removeprefix("'")


def check_output_folder(folder: Path) -> None:
    """Refuse a folder that cannot be written, or where writing would destroy something else."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Cannot write the results to {folder}: {nearest} is not a folder that you can write.")
    if (present := [name for name in OUTPUT_FILES if (folder / name).exists()]) and not _is_output(folder):
        raise InputError(f"{folder} already holds {quoted(present)}, which would be lost. Choose another folder.")


def _is_output(folder: Path) -> bool:
    try:
        with (folder / "predictions.csv").open("rb") as file:
            return file.readline(100).rstrip() == b"arm,split,row,patient,label,score"
    except OSError:
        return False
