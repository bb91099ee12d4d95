import io
import re

import pytest

from outerfold.dashboard.access import OPEN_ENDPOINTS, Keys
from outerfold.dashboard.app import create_app
from outerfold.scheduler.scheduler import Scheduler
from outerfold.scheduler.spec_text import dump_yaml
from outerfold.scheduler.transports import LocalTransport
from outerfold.shared.store import Store
from support.cohorts import spec_for, spectra

USER, WORKER = ({"Authorization": f"Bearer {token}"} for token in ("user", "worker"))


@pytest.fixture
def web(tmp_path):
    """No slots, so that experiments stay as they were submitted."""
    with Scheduler(None, Store(tmp_path), tmp_path, LocalTransport({})) as scheduler:
        yield create_app(scheduler, Keys("user", "worker", frozenset({"localhost"}))).test_client()


def submit(web, **options):
    form = {
        "spec": dump_yaml(spec_for("data/c.csv", **options)),
        "file": (io.BytesIO(spectra().to_csv().encode()), "c.csv"),
    }
    return web.post("/api/v1/experiments", data=form, headers=USER)


def test_every_route_refuses_a_missing_wrong_or_other_kind_of_token(web):
    rules = [rule for rule in web.application.url_map.iter_rules() if rule.endpoint not in OPEN_ENDPOINTS]
    assert len(rules) > 12
    for rule in rules:
        own, other = (WORKER, USER) if "/worker/" in rule.rule else (USER, WORKER)
        path, method = re.sub("<.*?>", "x", rule.rule), min(rule.methods - {"HEAD", "OPTIONS"})
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer "}, other):
            assert web.open(path, method=method, headers=headers).status_code == 401, path
        assert web.open(path, method=method, headers=own).status_code in (200, 400, 404, 415), path
    assert web.get("/healthz").json == {"status": "ok"}


def test_the_login_cookie_reads_pages_and_nothing_else(web):
    assert web.post("/login", data={"token": "worker"}).status_code == 401
    cookie = web.post("/login", data={"token": "user"}).headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite" in cookie
    assert web.get("/").status_code == 200
    assert web.post("/api/v1/experiments").status_code == 401


def test_another_sites_name_for_this_machine_is_refused(web):
    assert web.get("/api/v1/experiments", headers=USER | {"Host": "elsewhere.example"}).status_code == 403
    assert web.get("/api/v1/experiments", headers=USER | {"Host": "[::1]:8350"}).status_code == 200


def test_another_site_cannot_post_even_with_a_token(web):
    assert web.post("/login", data={"token": "user"}, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


def test_metrics_count_tasks_and_hold_no_users_text(web):
    submit(web, name="confidential")
    text = web.get("/metrics", headers=USER).text
    assert 'outerfold_tasks{state="ready"} 2.0' in text
    assert 'outerfold_experiments{state="running"} 1.0' in text
    assert "confidential" not in text


def test_requests_past_the_limits_are_refused(web):
    huge = {"CONTENT_LENGTH": str(5 * 2**30), "CONTENT_TYPE": "multipart/form-data; boundary=x"}
    assert web.post("/api/v1/experiments", headers=USER, environ_overrides=huge).status_code == 413
    arms = {"a": {"model": {"cnn": {"filters": {"tune": {"from": 1, "to": 300}}}}}}
    assert "the limit is 1,000,000" in submit(web, arms=arms, repeats=2000).json["error"]
    simulated = "data: {simulate: {serum_ftir: {patients: 10000, replicates: 100}}}\narms: {a: {model: svm}}"
    assert "the limit is" in web.post("/api/v1/experiments", data={"spec": simulated}, headers=USER).json["error"]


def test_submit_list_cancel_and_retry(web):
    path = f"/api/v1/experiments/{submit(web, name='first').json['id']}"
    assert submit(web, name="second").status_code == 201
    assert [found["name"] for found in web.get("/api/v1/experiments?offset=1", headers=USER).json["experiments"]] == [
        "first"
    ]
    assert web.get(f"{path}/results", headers=USER).json["arms"]["pls"]["splits"] == 0
    assert "it is running" in web.get(f"{path}/files/results.json", headers=USER).json["error"]
    assert "nothing to retry" in web.post(f"{path}/retry", headers=USER).json["error"]
    assert web.post(f"{path}/cancel", headers=USER).json["state"] == "cancelled"
    assert web.post(f"{path}/retry", headers=USER).json["state"] == "running"
    assert [web.delete(path, headers=USER).status_code for _ in range(2)] == [200, 404]


def test_a_bad_submission_is_refused_and_leaves_nothing(web, tmp_path):
    response = submit(web, inner=50)
    assert (response.status_code, response.json["error"][:17]) == (400, "validation.inner:")
    assert web.get("/api/v1/experiments", headers=USER).json == {"experiments": []}
    assert not list(tmp_path.glob("objects/*/*"))


def test_local_slots_refuse_a_pool_that_can_never_come(web):
    assert "has no GPU" in submit(web, arms={"a": {"model": "svm", "pool": "gpu"}}).json["error"]
