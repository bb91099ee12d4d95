"""`outerfold init`: a recipe, with its data section rewritten for the user's file."""

import json
import os
import re
from pathlib import Path
from typing import Any

from outerfold.inspection import inspect_file
from outerfold.shared.errors import InputError, choices
from outerfold.shared.names import folded

RECIPES = Path(__file__).with_name("recipes")
DATA_SECTION = re.compile(r"^data:.*\n(?:  .*\n)*", re.MULTILINE)
OTHER_COHORT = re.compile(r"^  (auxiliary|external):", re.MULTILINE)
NOT_FOR_ONE_FILE = ("fusion-raw", "pca-fig2b")
NEGATIVE_WORDS = ("control", "healthy", "normal", "negative", "benign", "no", "false", "0", "non-cancer")


def recipes() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def draft_spec(file: Path | None, recipe: str | None, folder: Path | None) -> str:
    """`folder` is where the spec will be saved. If that is unknown, the file is named by its whole path."""
    if recipe is not None and recipe not in recipes():
        raise InputError(f'There is no recipe "{recipe}". {choices(recipe, recipes())}')
    found = inspect_file(file) if file else None
    recipe = recipe or ("table" if found and found["axis"] is None else "spectra")
    text = (RECIPES / f"{recipe}.yaml").read_text(encoding="utf-8")
    if not (file and found):
        return text
    if recipe in NOT_FOR_ONE_FILE:
        raise InputError(
            f"{recipe} is not made for a single cohort file. Leave out the file, and edit its data section."
        )
    path = os.path.relpath(file.resolve(), folder.resolve()) if folder else str(file.resolve())
    lines = [f"file: {_text(path)}", *_role_lines(found)]
    lines += [
        f"{key}:  # required here: another file, or {{column: NAME, value: VALUE}}"
        for key in OTHER_COHORT.findall(text)
    ]
    text = DATA_SECTION.sub(lambda _: "data:\n" + "".join(f"  {line}\n" for line in lines), text)
    return re.sub(r"^name: .*$", lambda _: f"name: {_text(f'{file.stem}-{recipe}')}", text, flags=re.MULTILINE)


def _role_lines(found: dict[str, Any]) -> list[str]:
    """What cannot be told from the file is left empty, so that the spec is refused until it is filled in."""
    classes = list(found["columns"][found["label"]]["counts"]) if found["label"] else []
    negative = next((name for name in classes if folded(name) in NEGATIVE_WORDS), None)
    positive = [name for name in classes if name != negative]
    guessed = positive[0] if negative and len(positive) == 1 else None
    values = f"; the values are {', '.join(map(_text, classes))}" if classes else ""
    lines = [
        f"label: {_text(found['label'])}  # the column that holds the diagnosis",
        f"positive: {_text(guessed)}  # the class to detect{values}",
    ]
    if len(classes) > 2:
        lines.append(f"negative: {_text(negative)}  # rows of any other class are left out")
    lines.append(
        f'patient: {_text(found["patient"])}  # the column of patient ids, or "none" if every row is another patient'
    )
    return lines + [f"sample: {_text(found['sample'])}"] * bool(found["sample"])


def _text(value: str | None) -> str:
    if value is None:
        return ""
    is_plain = re.fullmatch(r"[\w./][\w./ -]*[\w.]|\w", value) and value.lower() != "null"
    return value if is_plain else json.dumps(value, ensure_ascii=False)
