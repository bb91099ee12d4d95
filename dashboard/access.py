"""Who may call what. A route is closed unless it is listed here as open."""

import hmac
import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from flask import Flask, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

OPEN_ENDPOINTS = {"healthz", "login", "static", "pages.style"}
POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"


@dataclass(frozen=True)
class Keys:
    token: str
    worker_token: str
    # The host names to answer to, so that no other site's name can be pointed at this server.
    hosts: frozenset[str]

    def knows(self, token: str) -> bool:
        return _equal(token, self.token) or _equal(token, self.worker_token)

    @property
    def cookie(self) -> str:
        """Derived from the token, and good only for reading: browsers show a host's cookies to all its ports."""
        return hmac.new(self.token.encode(), b"pages", "sha256").hexdigest()

    @property
    def cookie_name(self) -> str:
        return f"outerfold-{hmac.new(self.token.encode(), b'name', 'sha256').hexdigest()[:8]}"


def _equal(given: str | None, expected: str) -> bool:
    return hmac.compare_digest((given or "").encode(errors="replace"), expected.encode())


def _is_address(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return False


def guard(app: Flask, keys: Keys) -> None:
    @app.before_request
    def check() -> ResponseReturnValue | None:
        host = urlsplit(f"//{request.host}").hostname or ""
        if host not in keys.hosts and not _is_address(host):
            abort(403, f'This server does not answer to "{host}". Start it with --name for that.')
        # Browsers say where a request came from. The cookie cannot write anyway.
        if request.method not in ("GET", "HEAD") and request.headers.get("Sec-Fetch-Site") in (
            "cross-site",
            "same-site",
        ):
            abort(403, "Requests from other sites are refused.")
        if request.endpoint in OPEN_ENDPOINTS:
            return None
        bearer = request.authorization.token if request.authorization else None
        if request.blueprint == "worker_api":
            return None if _equal(bearer, keys.worker_token) else abort(401, "The worker token is missing or wrong.")
        if _equal(bearer, keys.token):
            return None
        if request.path.startswith("/api/"):
            abort(401, "The token is missing or wrong. Send it as: Authorization: Bearer TOKEN")
        if request.method in ("GET", "HEAD") and _equal(request.cookies.get(keys.cookie_name), keys.cookie):
            return None
        return render_template("login.html"), 401

    @app.route("/login", methods=["GET", "POST"])
    def login() -> ResponseReturnValue:
        request.max_content_length = 4096
        given = request.values.get("token")
        if not _equal(given and given.strip(), keys.token):
            return render_template("login.html", wrong=given is not None), 200 if given is None else 401
        experiment = request.args.get("experiment")
        response = redirect(
            url_for("pages.experiment", experiment=experiment) if experiment else url_for("pages.index")
        )
        secure = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
        response.set_cookie(keys.cookie_name, keys.cookie, httponly=True, samesite="Lax", secure=secure)
        return response

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.setdefault("Content-Security-Policy", POLICY)
        response.headers.update({"X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"})
        if request.endpoint not in ("static", "pages.style"):
            response.headers["Cache-Control"] = "no-store"
        return response
