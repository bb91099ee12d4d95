"""`outerfold demo`: a short study of a simulated cohort, shown live on the dashboard."""

import os
import sys
import threading
import webbrowser
from pathlib import Path

from outerfold.drafting import RECIPES
from outerfold.local import run
from outerfold.scheduler.results import Results, check_output_folder
from outerfold.scheduler.submission import uploaded_submission
from outerfold.server import serving
from outerfold.terminal import console, follow, print_summary

SPEC = RECIPES / "demo.yaml"


def run_demo(serve: bool, port: int | None, slots: int | None, out: Path | None) -> None:
    screen = console()
    screen.print("This demo simulates serum FTIR spectra. No real patient's data is involved.")
    if not serve:
        print_summary(run(SPEC, out=out, slots=slots).data)
        return
    submission = uploaded_submission(SPEC.read_text(encoding="utf-8"), {})
    if out:
        check_output_folder(out)
    # Its own state, so that it neither needs nor disturbs a real server on this machine.
    with serving("127.0.0.1", port, slots, broker=None, is_demo=True) as server:
        scheduler = server.scheduler
        unfinished = [progress.id for progress in scheduler.experiments(1) if progress.state == "running"]
        experiment = unfinished[0] if unfinished else scheduler.submit(submission)
        link = f"{server.url}/login?token={server.token}&experiment={experiment}"
        screen.print(f"Dashboard: {link}", soft_wrap=True)
        # Without a screen, webbrowser would start a text browser over the progress bar.
        if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
        follow(lambda seconds: scheduler.wait(experiment, seconds), lambda: scheduler.summary(experiment), True)
        results = Results.load(scheduler.output_folder(experiment))
        if out:
            results.save(out)
        print_summary(results.data)
        screen.print("The dashboard stays up. Press Ctrl-C to stop.")
        try:
            threading.Event().wait()
        except KeyboardInterrupt:
            return
