"""The Python client of a server."""

import os
import time
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote

import pandas as pd

from outerfold.scheduler.progress import Progress
from outerfold.scheduler.results import OUTPUT_FILES, Results
from outerfold.scheduler.submission import SpecLike, Submission, load_submission
from outerfold.shared.errors import UnavailableError
from outerfold.shared.http import Connection
from outerfold.shared.settings import DEFAULT_SERVER, client_token
from outerfold.terminal import follow

# Reading and checking a large cohort happens while the request is open.
TIMEOUT_SECONDS = 600


class Client:
    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        """By default they come from OUTERFOLD_SERVER and OUTERFOLD_TOKEN, or from this machine's own server."""
        url = url or os.environ.get("OUTERFOLD_SERVER") or DEFAULT_SERVER
        self._connection = Connection(url, token or client_token("token", url), TIMEOUT_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def submit(self, spec: SpecLike | Submission, data: pd.DataFrame | None = None) -> "Experiment":
        """Upload a study and its files. `spec` and `data` are as for `outerfold.run`."""
        submission = spec if isinstance(spec, Submission) else load_submission(spec, data)
        self.experiments(limit=0)  # a wrong token is reported before the upload, which the server would cut off
        parts = [("file", (quote(name, safe=""), submission.content(name))) for name in submission.sources]
        parts.append(("spec", ("spec.yaml", submission.spec_text().encode())))
        created = self._connection.request("POST", "experiments", files=parts).json()
        return Experiment(self._connection, created["id"], submission.frames())

    def experiment(self, id: str) -> "Experiment":
        return Experiment(self._connection, id)

    def experiments(self, limit: int = 50, offset: int = 0) -> list[Progress]:
        """Newest first."""
        found = self._connection.request("GET", "experiments", params={"limit": limit, "offset": offset}).json()
        return [Progress.model_validate(progress) for progress in found["experiments"]]


@dataclass(frozen=True)
class Experiment:
    _connection: Connection = field(repr=False)
    id: str
    _frames: dict[str, pd.DataFrame] = field(default_factory=dict, repr=False)

    @property
    def url(self) -> str:
        return f"{self._connection.url}/experiments/{self.id}"

    def status(self) -> Progress:
        return Progress.model_validate(self._request("GET", "").json())

    def wait(self, progress: bool = True) -> Results:
        """Wait for the end, through any restart of the server."""
        last = self.status()

        def poll(seconds: float) -> Progress:
            nonlocal last
            time.sleep(seconds if last.state == "running" else 0)
            try:
                last = self.status()
            except UnavailableError as error:
                return last.model_copy(update={"waiting": [str(error)], "eta_seconds": None})
            return last

        follow(poll, self._summary, progress)
        return self.results()

    def results(self) -> Results:
        results = Results({name: self._request("GET", f"/files/{name}").content for name in OUTPUT_FILES})
        results.frames = self._frames
        return results

    def cancel(self) -> Progress:
        return Progress.model_validate(self._request("POST", "/cancel").json())

    def retry(self) -> Progress:
        return Progress.model_validate(self._request("POST", "/retry").json())

    def delete(self) -> int:
        """Remove it from the server with its results and data. Returns how many stored files stay for others."""
        return self._request("DELETE", "").json()["shared"]

    def _summary(self) -> dict[str, Any]:
        return self._request("GET", "/results").json()

    def _request(self, method: str, path: str) -> Any:
        return self._connection.request(method, f"experiments/{quote(self.id, safe='').replace('.', '%2E')}{path}")
