"""The dashboard in a real Chromium, over a server with local slots."""

import signal

from playwright.sync_api import expect

import outerfold
from support import plugin
from support.cohorts import write_study
from support.processes import TOKENS, command

expect.set_options(timeout=90_000)


def test_log_in_watch_a_study_fill_in_and_read_its_report(tmp_path, processes, page):
    env, gate = plugin.install(tmp_path / "lab"), tmp_path / "gate"
    server = processes.server("--slots", 1, **env)
    page.goto(server.url)
    page.get_by_label("Token").fill("wrong")
    page.get_by_role("button").click()
    expect(page.locator("form [role=alert]")).to_contain_text("not this server's token")
    page.get_by_label("Token").fill(TOKENS["OUTERFOLD_TOKEN"])
    page.get_by_role("button").click()
    expect(page.get_by_text("No experiments yet")).to_be_visible()

    arms = {"<i>pls</i>": {"model": "pls_da"}, "slow": {"model": {"centroid": {"trouble": str(gate)}}}}
    spec = write_study(tmp_path, arms=arms, name="<b>x</b>")
    experiment = command("submit", spec, "--server", server.url, **TOKENS | env).stdout.strip()
    page.get_by_role("link", name="<b>x</b>").click()
    first = page.locator("#arms tbody tr").first
    expect(first).to_contain_text("1/2")
    expect(first).to_contain_text("<i>pls</i>")
    expect(page.get_by_text("partial")).to_be_visible()
    expect(page.locator(".counts")).to_contain_text("1 of 4 tasks done")

    server.send_signal(signal.SIGSTOP)
    expect(page.locator("#offline")).to_be_visible()
    server.send_signal(signal.SIGCONT)
    gate.touch()
    expect(page.locator("#state")).to_have_text("done")
    expect(page.locator("#offline")).to_be_hidden()
    with outerfold.Client(server.url, TOKENS["OUTERFOLD_TOKEN"]) as client:
        auc = client.experiment(experiment).results().arms["<i>pls</i>"]["auc_patient"]
    expect(first).to_contain_text("{:.3f} ({:.3f}–{:.3f})".format(auc["mean"], *auc["ci"]))

    with page.expect_download() as download:
        page.get_by_role("link", name="predictions.csv").click()
    assert download.value.path().read_text().startswith("arm,split,row,patient,label,score\n")
    page.get_by_role("link", name="report.html").click()
    expect(page.get_by_text("Decisions by patient")).to_be_visible()
    expect(page.locator("h1")).to_have_text("<b>x</b>")


def test_the_demo_shows_aucs_for_three_arms_and_says_that_it_is_simulated(processes, page):
    demo = processes.outerfold("demo", "--port", 0, "--slots", 2, BROWSER="true")
    page.goto(demo.expect(r"Dashboard: (\S+)\n")[1])
    expect(page.locator("h1")).to_contain_text("simulated")
    expect(page.locator("#arms tbody th")).to_have_text(["cnn", "wgan", "pls"])
    expect(page.locator("#arms circle")).to_have_count(3, timeout=300_000)
    demo.signal_group(signal.SIGINT)
    assert demo.wait(30) == 130
    assert "Traceback" not in demo.output()
