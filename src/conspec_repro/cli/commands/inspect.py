from argparse import Namespace

from conspec_repro.cli.output import print_line
from conspec_repro.errors import UserError
from conspec_repro.experiments.inspection import inspect_run


def run_command(options: Namespace) -> None:
    trust_code = bool(options.overrides) and _parse_trust_code(options.overrides)
    print_line(f"Figure: {inspect_run(options.run, options.probe, trust_code)}")


def _parse_trust_code(overrides: list[str]) -> bool:
    from conspec_repro.config.overrides import extract_override  # imports Hydra

    trust_code, other_overrides = extract_override(overrides, "trust_code")
    if other_overrides:
        raise UserError(f"{other_overrides[0]}: inspect takes only trust_code=true.")
    return trust_code is True
