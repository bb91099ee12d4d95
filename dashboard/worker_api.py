"""The workers' API: Coordinator over HTTP."""

import math
from typing import Any

from flask import Blueprint, Response, request
from pydantic import Field

from outerfold.scheduler.validation_errors import validated
from outerfold.shared.messages import Coordinator, Failure, Message, WorkerInfo


class _Call(Message):
    worker: WorkerInfo
    # Lease tokens for a heartbeat, task keys for a claim.
    names: list[str] = Field(max_length=10_000)


def blueprint(coordinator: Coordinator) -> Blueprint:
    api = Blueprint("worker_api", __name__)

    @api.post("/heartbeat")
    def heartbeat() -> dict[str, Any]:
        call = validated(_Call, request.get_json())
        return {"lost": coordinator.heartbeat(call.worker, call.names)}

    @api.post("/claim")
    def claim() -> Response:
        call = validated(_Call, request.get_json())
        return Response(coordinator.claim(call.worker, call.names).model_dump_json(), mimetype="application/json")

    @api.get("/artifacts/<key>")
    def fetch(key: str) -> Response:
        return Response(coordinator.fetch(key), mimetype="application/octet-stream")

    @api.get("/checkpoints/<key>")
    def fetch_checkpoint(key: str) -> Response:
        return Response(coordinator.fetch_checkpoint(key), mimetype="application/octet-stream")

    @api.put("/leases/<lease>/<key>/checkpoint")
    def save_checkpoint(lease: str, key: str) -> dict[str, Any]:
        coordinator.save_checkpoint(lease, key, request.get_data())
        return {}

    @api.put("/leases/<lease>/<key>/output")
    def commit(lease: str, key: str) -> dict[str, Any]:
        seconds = request.args.get("seconds", 0.0, type=float)
        return {
            "accepted": coordinator.commit(lease, key, request.get_data(), seconds if math.isfinite(seconds) else 0.0)
        }

    @api.put("/leases/<lease>/<key>/failure")
    def fail(lease: str, key: str) -> dict[str, Any]:
        coordinator.fail(lease, key, validated(Failure, request.get_json()))
        return {}

    return api
