from argparse import Namespace
from typing import Any

from pydantic import BaseModel

from conspec_repro.cli.output import print_line
from conspec_repro.config.compose import compose_run
from conspec_repro.config.options import GROUPS, find_file, list_options, read_sweep
from conspec_repro.runs.files import read_yaml
from conspec_repro.runs.keys import flatten_settings, format_value

OPTIONAL_BLOCKS = {"shaper", "auxiliary", "imitation", "head_start", "fingerprints"}  # listed only when present


def run_command(options: Namespace) -> None:
    settings = flatten_settings(_dump_all_settings(compose_run(options.overrides)))
    print_line("Config groups", "bold")
    for group in GROUPS:
        print_line(f"  {group:11}{', '.join(list_options(group))}")
    print_line("\nFigures (conspec figure NAME)", "bold")
    for name in list_options("figure"):
        print_line(f"  {name:15}{read_yaml(find_file('figure', name))['title']}")
    print_line("\nSweeps (conspec train -m sweep=NAME)", "bold")
    for name in list_options("sweep"):
        print_line(f"  {name:15}{' '.join(read_sweep(name))}")
    print_line(f"\nSettings, with {' '.join(options.overrides) or 'the defaults'}", "bold")
    for key, value in settings.items():
        print_line(f"  {key}={format_value(value)}")


def _dump_all_settings(settings: BaseModel) -> dict[str, Any]:
    """Unlike `model_dump`, include the optional settings that are disabled."""
    return {
        key: _dump_all_settings(value) if isinstance(value, BaseModel) else value
        for key, value in settings
        if value or key not in OPTIONAL_BLOCKS
    }
