"""The scheduler: takes experiments, keeps the slots fed, and freezes each experiment's results when it ends.

`outerfold run` and the server both use it. They differ in the database's place and in the transport.
"""

import json
import logging
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from sqlite3 import Row
from typing import Any, Self

from outerfold.scheduler import task_table
from outerfold.scheduler.database import Database
from outerfold.scheduler.dispatch import Dispatcher, Transport
from outerfold.scheduler.leases import Leases
from outerfold.scheduler.output import output_files
from outerfold.scheduler.plan import Plan, make_plan
from outerfold.scheduler.progress import UNFINISHED, Progress, count_states, finished_progress, running_progress
from outerfold.scheduler.results import Results
from outerfold.scheduler.scoreboard import Scoreboard
from outerfold.scheduler.study import open_study
from outerfold.scheduler.submission import Submission, uploaded_submission
from outerfold.shared.errors import InputError, NotFoundError, OuterfoldError, UnavailableError
from outerfold.shared.store import Store

TICK_SECONDS = 0.5
log = logging.getLogger(__name__)


class Scheduler:
    """Use it as a context manager. Each finished experiment's output folder is `results / id`."""

    def __init__(self, database: Path | None, store: Store, results: Path, transport: Transport) -> None:
        self._database, self.store, self._results, self._transport = Database(database), store, results, transport
        self.leases = Leases(self._database, store, self._changed)
        self._dispatcher = Dispatcher(self._database, self.leases, transport)
        # The running experiments. Like the rest of the scheduler's memory, guarded by the database's lock.
        self._running: dict[str, Scoreboard] = {}
        self._freezing: set[str] = set()
        self._trouble: dict[str, str] = {}
        self._wake, self._stopping = threading.Event(), False
        self._ended = threading.Condition()
        self._loop = threading.Thread(target=self._run, daemon=True)
        # Statistics and the report take seconds, during which slots must still be fed.
        self._freezer = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        with self._database.transaction() as db:
            interrupted = db.execute("SELECT id FROM experiments WHERE state = 'running' ORDER BY created").fetchall()
        for (experiment,) in interrupted:
            try:
                self._resume(experiment)
            except Exception as error:  # one experiment must not keep the server from starting
                self._end(experiment, "failed", f"It could not be resumed: {error}")
        self._transport.start(self.leases, self.store)
        self._loop.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._wake.set()
        self._loop.join()
        self._transport.close()
        self._freezer.shutdown(cancel_futures=True)
        self._database.close()

    def _run(self) -> None:
        while not self._stopping:
            self._wake.clear()
            try:
                self.leases.expire()
                self._dispatcher.dispatch(self._freeze_finished())
                self._trouble.pop("dispatch", None)
            except Exception as error:
                self._report_trouble("dispatch", error)
                time.sleep(TICK_SECONDS)
            self._wake.wait(TICK_SECONDS)

    def submit(self, submission: Submission) -> str:
        """Check the study, and start it. Uploaded files are kept, so that it can be planned again."""
        plan = self._plan(submission)
        experiment = f"{time.strftime('%Y%m%d')}-{secrets.token_hex(4)}"
        uploads = {name: source for name, source in submission.sources.items() if isinstance(source, bytes)}
        files = {name: self.store.add(content) for name, content in uploads.items()}
        row = experiment, submission.spec.name, time.time(), submission.spec_text(), json.dumps(files)
        self._start(experiment, plan, files, row)
        return experiment

    def cancel(self, experiment: str) -> None:
        """Tasks that another experiment needs go on. The others' slots are freed at their next heartbeat."""
        with self._database.transaction():
            if self._row(experiment)["state"] == "running":
                self._end(experiment, "cancelled")

    def retry(self, experiment: str) -> None:
        """Run whatever a failed or cancelled experiment still lacks."""
        if (state := self._row(experiment)["state"]) not in ("failed", "cancelled"):
            raise InputError(f"Experiment {experiment} is {state}, so there is nothing to retry.")
        self._resume(experiment)

    def progress(self, experiment: str) -> Progress:
        with self._database.transaction():
            return self._progress(self._row(experiment))

    def experiments(self, limit: int, offset: int = 0) -> list[Progress]:
        """Newest first."""
        with self._database.transaction() as db:
            rows = db.execute("SELECT * FROM experiments ORDER BY rowid DESC LIMIT ? OFFSET ?", (limit, offset))
            return [self._progress(row) for row in rows.fetchall()]

    def wait(self, experiment: str, seconds: float) -> Progress:
        """The progress, as soon as the experiment has ended or else after `seconds`."""
        deadline = time.monotonic() + seconds
        while experiment in self._running and time.monotonic() < deadline:
            with self._ended:
                self._ended.wait(min(TICK_SECONDS, seconds))
        return self.progress(experiment)

    def summary(self, experiment: str) -> dict[str, Any] | None:
        """What results.json holds, or would hold for the splits so far. None if the experiment left none."""
        with self._database.transaction() as db:
            board, errors = self._running.get(experiment), task_table.errors(db, experiment)
        if board:
            return board.summary(errors)
        try:
            return json.loads((self.output_folder(experiment) / "results.json").read_bytes())
        except NotFoundError:
            return None

    def output_folder(self, experiment: str) -> Path:
        row = self._row(experiment)
        if row["state"] == "running" or not (self._results / row["id"] / "results.json").exists():
            raise NotFoundError(
                f"Experiment {experiment} has no results: {row['error'] or 'it is ' + row['state'] + '.'}"
            )
        return self._results / row["id"]

    def _plan(self, submission: Submission) -> Plan:
        study, pools = open_study(submission), self._transport.pools
        for arm in study.arms:
            if pools is not None and arm.pool not in ("auto", *pools):
                raise InputError(f'arms.{arm.family}.pool: This machine has no GPU that PyTorch can use. Use "auto".')
        return make_plan(study)

    def _resume(self, experiment: str) -> None:
        """Plan again rather than trust stored tasks: the code, and with it every key, may have changed."""
        row = self._row(experiment)
        files = json.loads(row["files"])
        uploads = {name: self.store.read(key) for name, key in files.items()}
        self._start(experiment, self._plan(uploaded_submission(row["spec"], uploads)), files, None)

    def _start(self, experiment: str, plan: Plan, files: dict[str, str], new_row: tuple[Any, ...] | None) -> None:
        self.store.write_manifest(experiment, [*files.values(), *plan.inputs, *plan.tasks])
        while plan.inputs:
            self.store.put(*plan.inputs.popitem())
        tasks = plan.to_compute(self.store)
        with self._database.transaction() as db:
            if new_row:
                db.execute(
                    "INSERT INTO experiments (id, name, created, spec, files, state, total, cached) "
                    "VALUES (?, ?, ?, ?, ?, 'running', ?, ?)",
                    (*new_row, len(plan.tasks), len(plan.tasks) - len(tasks)),
                )
            db.execute(
                "UPDATE experiments SET state = 'running', finished = NULL, error = NULL, total = ?, "
                "cached = min(cached, ?) WHERE id = ?",
                (len(plan.tasks), len(plan.tasks) - len(tasks), experiment),
            )
            task_table.stop_wanting(db, experiment)
            unfinished = task_table.want(db, experiment, tasks, self.store)
            self._running[experiment] = Scoreboard(plan, self.store, unfinished)
        self._wake.set()

    def _changed(self, done: str | None) -> None:
        if done:
            for board in self._running.values():
                board.mark_done(done)
        self._wake.set()

    def _freeze_finished(self) -> list[str]:
        """Returns the experiments that still have work."""
        with self._database.transaction() as db:
            for experiment in self._running.keys() - self._freezing:
                if not any(tally["state"] in UNFINISHED for tally in task_table.tallies(db, experiment)):
                    self._freezing.add(experiment)
                    self._freezer.submit(
                        self._freeze, experiment, self._running[experiment], task_table.errors(db, experiment)
                    )
            return [experiment for experiment in self._running if experiment not in self._freezing]

    def _freeze(self, experiment: str, board: Scoreboard, errors: dict[str, str]) -> None:
        try:
            progress = self.progress(experiment)
            tasks = {"computed": progress.done - progress.cached, "cached": progress.cached, "failed": progress.failed}
            results = Results(output_files(board, errors, tasks))
            results.write(self._results / experiment)
            self._end(experiment, "done" if results.complete else "failed", board=board)
            self._trouble.pop(experiment, None)
        except UnavailableError as error:
            self._report_trouble(experiment, error)
            time.sleep(2)
        except OuterfoldError as error:
            self._end(experiment, "failed", str(error), board)
        except Exception as error:
            log.exception("The results of %s could not be put together", experiment)
            self._end(experiment, "failed", f"Its results could not be put together: {error!r}", board)
        finally:
            self._freezing.discard(experiment)

    def _end(self, experiment: str, state: str, error: str | None = None, board: Scoreboard | None = None) -> None:
        with self._database.transaction() as db:
            if board and self._running.get(experiment) is not board:
                return  # cancelled while its results were being written
            counts = count_states(task_table.tallies(db, experiment))
            db.execute(
                "UPDATE experiments SET state = ?, finished = ?, error = ?, failed = ?, unfinished = ? WHERE id = ?",
                (state, time.time(), error, counts["failed"], sum(counts[s] for s in UNFINISHED), experiment),
            )
            task_table.stop_wanting(db, experiment)
            self._running.pop(experiment, None)
        with self._ended:
            self._ended.notify_all()

    def _row(self, experiment: str) -> Row:
        with self._database.transaction() as db:
            if row := db.execute("SELECT * FROM experiments WHERE id = ?", (experiment,)).fetchone():
                return row
        raise NotFoundError(f'There is no experiment "{experiment}".')

    def _progress(self, row: Row) -> Progress:
        if row["state"] != "running":
            return finished_progress(row)
        trouble = [self._trouble.get("dispatch"), self._trouble.get(row["id"]), self.leases.disk_trouble]
        stalled = "The {} workers take nothing from their queue. Check that they use the server's --broker."
        trouble += map(stalled.format, sorted(self._dispatcher.stalled))
        with self._database.transaction() as db:
            return running_progress(row, task_table.tallies(db, row["id"]), self.leases, list(filter(None, trouble)))

    def _report_trouble(self, subject: str, error: Exception) -> None:
        if subject not in self._trouble:
            log.warning("%s", error, exc_info=not isinstance(error, OuterfoldError))
        self._trouble[subject] = str(error)
