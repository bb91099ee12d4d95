import os
from pathlib import Path

import pytest
from hypothesis import settings

from support.processes import Processes, RedisServer, program

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure():
    for name in [name for name in os.environ if name.startswith("OUTERFOLD_") and name != "OUTERFOLD_TEST_DATA"]:
        del os.environ[name]
    # For whatever is imported while tests are collected. It also keeps the compiled kernels between runs.
    os.environ["OUTERFOLD_HOME"] = str(Path(__file__).parents[1] / "build" / "test-home")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home, but for the kernels, which take seconds to compile."""
    kernels, folder = Path(os.environ["OUTERFOLD_HOME"], "kernels"), tmp_path / "home"
    kernels.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700)
    (folder / "kernels").symlink_to(kernels)
    monkeypatch.setenv("OUTERFOLD_HOME", str(folder))
    return folder


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def redis(processes):
    return RedisServer(program("redis-server"), processes).start()


@pytest.fixture
def page():
    """A Chromium page. The test fails on any script error or blocked content."""
    from playwright.sync_api import sync_playwright

    path, errors = program("chromium", "chromium-browser", "google-chrome"), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        opened = browser.new_page()
        opened.on("pageerror", lambda error: errors.append(str(error)))
        opened.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        yield opened
        browser.close()
    # Chromium also logs each refused or failed request, which tests provoke on purpose.
    assert [error for error in errors if not error.startswith("Failed to load resource")] == []


@pytest.fixture
def cohorts():
    if not (folder := os.environ.get("OUTERFOLD_TEST_DATA")):
        pytest.skip("OUTERFOLD_TEST_DATA does not name the folder of public cohorts")
    return Path(folder, "cohorts")
