"""The command line of the benchmarks."""

import sys
from pathlib import Path

import click
import platformdirs

from benchmarks.engines import ENGINES
from benchmarks.harness import ROOT, Settings, run_suite
from benchmarks.report import section, write_report
from benchmarks.results import Results, problems
from benchmarks.spec import Job, Suite, engine_of
from benchmarks.suites import load_all

SUITES = load_all()


def chosen(name: str, suite: Suite, names: tuple[str, ...]) -> list[Job]:
    return [job for job in suite.jobs if not names or {name, job.name, f"{name}/{job.name}"} & set(names)]


@click.command(epilog=f"Suites: {', '.join(SUITES)}. Engines: {', '.join(ENGINES)}.")
@click.argument("names", nargs=-1, metavar="[SUITE or JOB]...")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies input sizes.")
@click.option("--repeat", type=click.IntRange(1), help="Timed runs of each job, in place of its own number.")
@click.option("--engines", help="Only these, separated by commas.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Seed of the inputs.")
@click.option("--report", is_flag=True, help="Rewrite docs/benchmarks.md; with no names, run nothing.")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=platformdirs.user_cache_path("aiomr-benchmarks"),
    show_default=True,
    help="Folder for inputs, results and the engines' logs.",
)
def main(names, scale, repeat, engines, seed, report, cache):
    """Time aiomr and its peers, and check that their outputs agree.

    With no arguments, run everything and rewrite docs/benchmarks.md.
    """
    for name in names:
        if not any(chosen(key, suite, (name,)) for key, suite in SUITES.items()):
            raise click.UsageError(f"there is no suite or job called {name!r}")
    engines = engines.split(",") if engines else None
    known = {engine_of(column) for suite in SUITES.values() for column in suite.columns}
    if unknown := set(engines or ()) - known:
        raise click.UsageError(f"there is no engine called {min(unknown)!r}")

    cache.mkdir(parents=True, exist_ok=True)
    results = Results(cache / f"results-scale-{scale:g}-seed-{seed}.json")
    failed = False
    for name, suite in SUITES.items():
        if (names or not report) and (jobs := chosen(name, suite, names)):
            run_suite(name, suite, jobs, Settings(cache, scale, seed, repeat, engines), results)
            print(section(name, suite, jobs, results), end="\n\n", flush=True)
            failed |= any(problems(job, results.row(name, job.name)) for job in jobs)
    if report or len(sys.argv) == 1:
        if not results.path.exists():
            raise click.UsageError(f"nothing was measured at scale {scale:g} with seed {seed}")
        write_report(ROOT / "docs" / "benchmarks.md", SUITES, results, scale, seed)
    sys.exit(failed)


if __name__ == "__main__":
    main()
