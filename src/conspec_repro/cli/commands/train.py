from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence

from conspec_repro.analysis.measures import format_outcome
from conspec_repro.cli.output import print_line
from conspec_repro.cli.progress import print_estimate, show_progress
from conspec_repro.config.compose import compose_runs
from conspec_repro.config.overrides import extract_hydra_overrides, extract_override
from conspec_repro.errors import UserError
from conspec_repro.experiments.estimates import estimate_work
from conspec_repro.experiments.launcher import Launcher
from conspec_repro.experiments.sweeps import compose_sweep
from conspec_repro.training.settings import RunSettings


def run_command(options: Namespace) -> None:
    if options.multirun:
        hydra_overrides, runs = compose_sweep(options.overrides)
    else:
        hydra_overrides, overrides = extract_hydra_overrides(options.overrides)
        if (sweep_name := extract_override(overrides, "sweep")[0]) is not None:
            raise UserError(f"sweep={sweep_name}: a sweep needs -m, as in `conspec train -m sweep={sweep_name}`.")
        runs = compose_runs([overrides])
    if options.dry_run:
        print_estimate(estimate_work(runs))
        return
    Launcher(options.command, hydra_overrides, monitor=show_progress).train_runs(runs)
    _print_diagnoses(runs)
    if len(runs) > 1:
        print_line(f"All {len(runs)} runs are finished. `conspec plot` compares them: they are in {runs[0].out}")
    else:
        print_line(f"{format_outcome(runs[0].directory.read_metrics())}: {runs[0].directory.path}")


def _print_diagnoses(runs: Sequence[RunSettings]) -> None:
    names_by_diagnosis = defaultdict(list)
    for settings in runs:
        metrics = settings.directory.read_metrics()
        stack_diagnoses = settings.shapers.diagnose_metrics(metrics) if settings.shapers else []
        for diagnosis in filter(None, [settings.credit.diagnose_metrics(metrics), *stack_diagnoses]):
            names_by_diagnosis[diagnosis].append(settings.directory.path.name)
    for diagnosis, names in names_by_diagnosis.items():
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        print_line(f"{names[0]}{others}: {diagnosis}" if len(runs) > 1 else diagnosis, "yellow")
