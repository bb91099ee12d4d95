"""The command line. Each command imports what it needs, so that --help answers at once."""

import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from outerfold.shared.errors import InputError, OuterfoldError
from outerfold.shared.settings import DEFAULT_PORT, DEFAULT_SERVER

if TYPE_CHECKING:
    from outerfold.client import Client
    from outerfold.scheduler.results import Results

PATH = click.Path(path_type=Path)
spec_argument = click.argument("spec", type=PATH)
slots_option = click.option("--slots", type=click.IntRange(1, 1024), help="Processes. [default: one per core or GPU]")
out_option = click.option("--out", type=PATH, help="The output folder.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
server_option = click.option(
    "--server", envvar="OUTERFOLD_SERVER", default=DEFAULT_SERVER, show_default=True, help="The server's address."
)


def remote(command: Callable[..., None]) -> Callable[..., None]:
    token = click.option("--token", help="Safer as OUTERFOLD_TOKEN. Not needed on the server's machine.")
    return server_option(token(command))


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # SIGINT is set too, since a shell starts background jobs with it ignored.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.default_int_handler)
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except OuterfoldError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            kept = "The experiment goes on at the server." if ctx.invoked_subcommand in ("submit", "results") else ""
            resume = "Finished tasks are kept: run it again to resume." if ctx.invoked_subcommand == "run" else ""
            click.echo(f"Stopped. {kept or resume}".strip(), err=True)
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="outerfold")
def main() -> None:
    """How well does a classifier diagnose new patients, and does augmentation help?"""


@main.command()
@click.option("--serve/--no-serve", default=True, help="Keep the dashboard up afterwards, or exit.")
@click.option("--port", type=click.IntRange(0, 65535), help=f"[default: {DEFAULT_PORT}, or any that is free]")
@slots_option
@out_option
def demo(serve: bool, port: int | None, slots: int | None, out: Path | None) -> None:
    """Run a short study on a simulated cohort, and show it on the dashboard."""
    from outerfold.demo import run_demo

    run_demo(serve, port, slots, out)


@main.command()
@spec_argument
@click.option("--out", type=PATH, help="The output folder. [default: results/ and the spec's file name]")
@slots_option
@click.option("--fresh", is_flag=True, help="Neither read nor fill the cache.")
def run(spec: Path, out: Path | None, slots: int | None, fresh: bool) -> None:
    """Run a study on this machine. Run it again to resume."""
    from outerfold.local import run as run_study

    out = out or Path("results", spec.stem)
    _report(run_study(spec, out=out, slots=slots, fresh=fresh), out)


@main.command()
@spec_argument
@slots_option
@json_option
def plan(spec: Path, slots: int | None, as_json: bool) -> None:
    """Check a study, and show its tasks and how long they should take."""
    from outerfold.planning import forecast, forecast_lines

    found = forecast(spec, slots)
    click.echo(json.dumps(found) if as_json else "\n".join(forecast_lines(found)))


@main.command()
@click.argument("file", type=PATH)
@json_option
def inspect(file: Path, as_json: bool) -> None:
    """Show what is read from a table: rows, axis, columns and problems."""
    from outerfold.inspection import inspect_file, inspection_lines

    found = inspect_file(file)
    click.echo(json.dumps(found) if as_json else "\n".join(inspection_lines(found)))


@main.command()
@click.argument("file", type=PATH, required=False)
@click.option("--recipe", help="Start from a published design. A wrong name lists them.")
@click.option("--out", type=PATH, help="A new file for the spec. [default: standard output]")
def init(file: Path | None, recipe: str | None, out: Path | None) -> None:
    """Write a commented spec for FILE, or without one for a simulated cohort."""
    from outerfold.drafting import draft_spec
    from outerfold.shared.store import write_whole

    if out and out.exists():
        raise InputError(f"{out} exists already. Choose another name.")
    text = draft_spec(file, recipe, out.parent if out else None)
    if out:
        write_whole(out, text.encode(), replace=False)
    click.echo(f"Wrote {out}. Check its data section, then: outerfold run {out}" if out else text.rstrip())


@main.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="0.0.0.0 serves other machines too.")
@click.option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True)
@slots_option
@click.option("--broker", envvar="OUTERFOLD_BROKER", help="A Redis URL: use Celery workers, and no local slots.")
@click.option("--name", "names", multiple=True, envvar="OUTERFOLD_NAMES", help="Another host name to answer to.")
def serve(host: str, port: int, slots: int | None, broker: str | None, names: tuple[str, ...]) -> None:
    """Run the scheduler, the dashboard and the API."""
    from outerfold.server import serving
    from outerfold.shared.settings import home

    if broker and slots:
        raise InputError("With --broker the server has no slots of its own. Give --slots to the workers.")
    _log_to_stderr()
    try:
        with serving(host, port, slots, broker, names) as server:
            # A log file is no place for a token.
            click.echo(f"Dashboard: {server.url}" + (f"/login?token={server.token}" if sys.stdout.isatty() else ""))
            for noun, kind in (("Token", "token"), ("Worker token", "worker-token")):
                variable = f"OUTERFOLD_{noun.upper().replace(' ', '_')}"
                click.echo(f"{noun}: in {variable if os.environ.get(variable) else home() / 'server' / kind}")
            threading.Event().wait()
    except KeyboardInterrupt:
        click.echo("Stopped. Unfinished experiments go on when the server starts again.", err=True)


@main.command()
@server_option
@click.option("--broker", envvar="OUTERFOLD_BROKER", required=True, help="The Redis URL.")
@click.option("--pool", type=click.Choice(["cpu", "gpu"]), default="cpu", show_default=True)
@slots_option
@click.option("--device", help="cpu, cuda or cuda:N. [default: cpu, or every card for the gpu pool]")
def worker(server: str, broker: str, pool: Any, slots: int | None, device: str | None) -> None:
    """Work for a server. Its token comes from OUTERFOLD_WORKER_TOKEN."""
    from outerfold.shared.scratch import scratch_folder
    from outerfold.shared.settings import client_token
    from outerfold.shared.store import Store
    from outerfold.workers.daemon import serve_pool
    from outerfold.workers.devices import pool_devices

    _log_to_stderr()
    token, devices = client_token("worker-token", server), pool_devices(pool, slots, device)
    with scratch_folder() as cache:
        serve_pool(server, token, broker, pool, devices, Store(cache))


@main.command()
@spec_argument
@remote
@click.option("--wait", is_flag=True, help="Wait for the results. --out implies it.")
@out_option
def submit(spec: Path, server: str, token: str | None, wait: bool, out: Path | None) -> None:
    """Send a study and its data to a server, and print the experiment's id."""
    from outerfold.scheduler.results import check_output_folder
    from outerfold.scheduler.submission import load_submission

    submission = load_submission(spec)
    if out:
        check_output_folder(out)
    experiment = _client(server, token).submit(submission)
    click.echo(experiment.id)
    click.echo(f"Dashboard: {experiment.url}", err=True)
    if wait or out:
        _save_and_report(experiment.wait(), out)


@main.command()
@click.argument("experiment", required=False)
@remote
@json_option
def status(experiment: str | None, server: str, token: str | None, as_json: bool) -> None:
    """Show the progress of one experiment, or of the latest ones."""
    from outerfold.terminal import status_line

    client = _client(server, token)
    found = [client.experiment(experiment).status()] if experiment else client.experiments()
    if as_json:
        click.echo(found[0].model_dump_json() if experiment else json.dumps([one.model_dump() for one in found]))
    else:
        click.echo("\n".join(f"{one.id}  {one.state:9}  {status_line(one)}" for one in found) or "No experiments.")


@main.command()
@click.argument("experiment")
@remote
@out_option
def results(experiment: str, server: str, token: str | None, out: Path | None) -> None:
    """Wait for an experiment, and show or save its results."""
    found = _client(server, token).experiment(experiment)
    _save_and_report(found.wait() if found.status().state == "running" else found.results(), out)


@main.command()
@click.argument("experiment")
@remote
def cancel(experiment: str, server: str, token: str | None) -> None:
    """Stop an experiment. Its finished tasks stay in the cache."""
    click.echo(f"{experiment} is {_client(server, token).experiment(experiment).cancel().state}.")


@main.command()
@click.argument("experiment")
@remote
def retry(experiment: str, server: str, token: str | None) -> None:
    """Run what a failed or cancelled experiment still lacks."""
    click.echo(f"{experiment} is {_client(server, token).experiment(experiment).retry().state}.")


@main.command()
@click.argument("experiment")
@remote
def delete(experiment: str, server: str, token: str | None) -> None:
    """Remove an experiment from a server, with its results and its patients' data."""
    shared = _client(server, token).experiment(experiment).delete()
    click.echo(f"{experiment} is deleted.")
    if shared:
        click.echo(
            f"{shared:,} of its stored files, which may hold its patients' data, stay because other experiments or "
            'runs use them. Delete those experiments too, and run "outerfold clean" on the server.'
        )


@main.command()
def clean() -> None:
    """Free all that is cached on this machine, except what a server's experiments or a live run need."""
    from outerfold.shared.manifests import Manifests
    from outerfold.shared.scratch import remove_abandoned
    from outerfold.shared.settings import private_folder
    from outerfold.shared.store import Store

    remove_abandoned()
    click.echo(f"Freed {Manifests(Store(private_folder('store'))).clean() / 1e6:,.1f} MB.")


def _client(server: str, token: str | None) -> "Client":
    from outerfold.client import Client

    return click.get_current_context().with_resource(Client(server, token))


def _save_and_report(results: "Results", out: Path | None) -> None:
    if out:
        results.save(out)
    _report(results, out)


def _report(results: "Results", out: Path | None) -> None:
    from outerfold.terminal import print_summary

    print_summary(results.data)
    if out:
        click.echo(f"Report: {out / 'report.html'}")
    if not results.complete:
        click.get_current_context().exit(1)


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("outerfold").setLevel(logging.INFO)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
