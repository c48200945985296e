from argparse import Namespace

from conspec_repro.analysis.formatting import format_number
from conspec_repro.cli.output import print_line
from conspec_repro.experiments.evaluation import evaluate_checkpoint


def run_command(options: Namespace) -> None:
    evaluation = evaluate_checkpoint(options.run, options.overrides)
    summary = f"return {format_number(evaluation.mean_return)}"
    if evaluation.standard_error is not None:
        summary += f" ± {format_number(evaluation.standard_error)} (standard error)"
    if evaluation.success_rate is not None:
        summary += f", success {evaluation.success_rate:.3f}"
    print_line(f"Update {evaluation.update}, {len(evaluation.returns)} episodes: {summary}")
    print_line(f"The first episode: {evaluation.gif_path}")
    if evaluation.render_error:
        print_line(f"The GIF shows the observations, because {evaluation.render_error}")
