"""Helpers that execute the examples of a manual page, as a user outside the checkout would."""

import re
import runpy
import shlex
from pathlib import Path

from conspec_repro.cli.main import main

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def write_example_files(page_name):
    """Write each code block whose first line is `# FILE` to that file in the working directory."""
    text = (DOCS_DIRECTORY / page_name).read_text("utf-8")
    for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", text, re.DOTALL):
        Path(name).write_text(content, "utf-8")


def list_commands(page_name):
    """Return the arguments of each `conspec` and `python` command in the page's indented code blocks."""
    text = (DOCS_DIRECTORY / page_name).read_text("utf-8")
    text = text.replace("\\\n", "")  # joins continued lines
    return [shlex.split(line) for line in re.findall(r"^    ((?:conspec|python) .*)", text, re.MULTILINE)]


def run_command(command):
    """Run `command` in this process, and assert that it succeeds. Return a script's global variables."""
    program, *arguments = command
    if program == "python":
        return runpy.run_path(*arguments)
    assert main(arguments) == 0, shlex.join(command)
    return None
