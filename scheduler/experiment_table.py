"""Experiments' rows in SQL. Every function runs inside the caller's transaction."""

import json
import time
from collections import Counter
from sqlite3 import Connection, Row

from outerfold.scheduler.progress import UNFINISHED
from outerfold.shared.errors import NotFoundError

STATES = ("running", "done", "failed", "cancelled")


def add(db: Connection, experiment: str, name: str, spec: str, files: dict[str, str], cached: int) -> None:
    db.execute(
        "INSERT INTO experiments (id, name, created, spec, files, state, total, cached) "
        "VALUES (?, ?, ?, ?, ?, 'running', 0, ?)",
        (experiment, name, time.time(), spec, json.dumps(files), cached),
    )


def start(db: Connection, experiment: str, total: int, cached: int) -> None:
    """What it computed before a restart or a retry is stored now, but does not count as cached."""
    db.execute(
        "UPDATE experiments SET state = 'running', finished = NULL, error = NULL, total = ?, cached = min(cached, ?) "
        "WHERE id = ?",
        (total, cached, experiment),
    )


def end(db: Connection, experiment: str, state: str, error: str | None, tasks: Counter[str]) -> None:
    db.execute(
        "UPDATE experiments SET state = ?, finished = ?, error = ?, failed = ?, unfinished = ? WHERE id = ?",
        (state, time.time(), error, tasks["failed"], sum(tasks[state] for state in UNFINISHED), experiment),
    )


def remove(db: Connection, experiment: str) -> None:
    db.execute("DELETE FROM experiments WHERE id = ?", (experiment,))


def find(db: Connection, experiment: str) -> Row:
    if row := db.execute("SELECT * FROM experiments WHERE id = ?", (experiment,)).fetchone():
        return row
    raise NotFoundError(f'There is no experiment "{experiment}".')


def newest(db: Connection, limit: int, offset: int) -> list[Row]:
    return db.execute("SELECT * FROM experiments ORDER BY rowid DESC LIMIT ? OFFSET ?", (limit, offset)).fetchall()


def running(db: Connection) -> list[str]:
    return [name for (name,) in db.execute("SELECT id FROM experiments WHERE state = 'running' ORDER BY rowid")]


def ids(db: Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT id FROM experiments")}


def by_state(db: Connection) -> dict[str, int]:
    return dict.fromkeys(STATES, 0) | dict(db.execute("SELECT state, count(*) FROM experiments GROUP BY 1").fetchall())
