"""The users' API, under /api/v1."""

from typing import Any
from urllib.parse import unquote

from flask import Blueprint, Response, abort, request, send_file

from outerfold.scheduler.results import OUTPUT_FILES
from outerfold.scheduler.scheduler import Scheduler
from outerfold.scheduler.submission import uploaded_submission
from outerfold.shared.errors import InputError, choices
from outerfold.shared.table import read_text

MOST_LISTED, MOST_SPEC_BYTES = 500, 2**20
REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def output_file(scheduler: Scheduler, experiment: str, name: str) -> Response:
    if name not in OUTPUT_FILES:
        abort(404, f'There is no file "{name}". {choices(name, OUTPUT_FILES)}')
    response = send_file(scheduler.output_folder(experiment) / name, as_attachment=name != "report.html")
    response.headers["Content-Security-Policy"] = REPORT_POLICY
    return response


def bounded(name: str, default: int, most: int) -> int:
    return min(max(request.args.get(name, default, type=int), 0), most)


def blueprint(scheduler: Scheduler) -> Blueprint:
    api = Blueprint("api", __name__)

    @api.post("/experiments")
    def submit() -> tuple[dict[str, Any], int]:
        spec = (
            request.files["spec"].read(MOST_SPEC_BYTES + 1)
            if "spec" in request.files
            else request.form.get("spec", "").encode()
        )
        if not 0 < len(spec) <= MOST_SPEC_BYTES:
            raise InputError(
                'Send a multipart form with the spec (up to 1 MiB) as "spec" and each data file as "file".'
            )
        files = {unquote(upload.filename or ""): upload.read() for upload in request.files.getlist("file")}
        experiment = scheduler.submit(uploaded_submission(read_text("The spec", spec), files))
        return scheduler.progress(experiment).model_dump(), 201

    @api.get("/experiments")
    def experiments() -> dict[str, Any]:
        found = scheduler.experiments(bounded("limit", 50, MOST_LISTED), bounded("offset", 0, 2**31))
        return {"experiments": [progress.model_dump() for progress in found]}

    @api.get("/experiments/<experiment>")
    def progress(experiment: str) -> dict[str, Any]:
        return scheduler.progress(experiment).model_dump()

    @api.delete("/experiments/<experiment>")
    def delete(experiment: str) -> dict[str, Any]:
        return {"shared": scheduler.delete(experiment)}

    @api.get("/experiments/<experiment>/results")
    def results(experiment: str) -> dict[str, Any]:
        return scheduler.summary(experiment) or abort(404, f"Experiment {experiment} ended without results.")

    @api.get("/experiments/<experiment>/files/<name>")
    def file(experiment: str, name: str) -> Response:
        return output_file(scheduler, experiment, name)

    @api.post("/experiments/<experiment>/cancel")
    def cancel(experiment: str) -> dict[str, Any]:
        scheduler.cancel(experiment)
        return progress(experiment)

    @api.post("/experiments/<experiment>/retry")
    def retry(experiment: str) -> dict[str, Any]:
        scheduler.retry(experiment)
        return progress(experiment)

    @api.get("/workers")
    def workers() -> dict[str, Any]:
        busy = scheduler.leases.busy_slots()
        return {"workers": [worker.model_dump() | {"busy": busy[worker.id]} for worker in scheduler.leases.workers()]}

    return api
