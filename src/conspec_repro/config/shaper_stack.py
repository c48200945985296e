"""Composition of `shapers=[...]`, whose entries are YAML files with `code`, registered options and `credit`."""

import copy
import re
from pathlib import Path
from typing import Any

from conspec_repro.config.options import find_external_options, list_options
from conspec_repro.config.user_config import UserConfig, is_yaml_path, read_config_file
from conspec_repro.errors import UserError, format_suggestion
from conspec_repro.overlays import apply_overlays
from conspec_repro.training.shaper_stack import CREDIT_ENTRY, SEPARATOR


def compose_shapers(choice: Any, directory: Path, config: dict[str, Any]) -> dict[str, Any] | None:
    """Return the values of `ShaperStackSettings` for `choice`, or None if it adds no shaper.

    Args:
        choice: One entry, a list of entries in order of application, or None.
        directory: The base of relative paths.
        config: The other config groups, which `when` blocks match.
    """
    entries = choice if isinstance(choice, list) else [] if choice in (None, "none") else [choice]
    members: dict[str, Any] = {}
    for entry in entries:
        name = _get_entry_name(entry)
        if name in members:
            raise UserError(f"shapers has two entries named {name}. Rename or remove one.")
        members[name] = None if entry == CREDIT_ENTRY else _read_member(entry, directory, config)
    members.setdefault(CREDIT_ENTRY, None)
    order = SEPARATOR.join(members)
    del members[CREDIT_ENTRY]
    return {"name": order} | members if members else None


def _get_entry_name(entry: Any) -> str:
    if not is_yaml_path(entry):
        return str(entry)
    name = Path(entry).stem
    if name in (CREDIT_ENTRY, "name") or not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        raise UserError(
            f"shapers entry {entry}: its file name becomes the key shapers.NAME, so it must start with a letter, "
            f"have only letters, digits, _ and -, and not be {CREDIT_ENTRY} or name. Rename the file."
        )
    return name


def _read_member(entry: Any, directory: Path, config: dict[str, Any]) -> dict[str, Any]:
    if is_yaml_path(entry):
        path = directory / Path(entry).expanduser()
        if "code" not in read_config_file(path):
            raise UserError(f"{path} needs `code: FILE.py:Class` to be an entry of shapers.")
        return UserConfig.read_file("credit", path).values
    paths = find_external_options("credit")
    if str(entry) in paths:
        member_config = copy.deepcopy(config) | {"credit": {"name": entry} | read_config_file(paths[entry])}
        apply_overlays(member_config)
        return member_config["credit"]
    if entry in list_options("credit"):
        raise UserError(f"shapers entry {entry}: select it with credit={entry}, and list it as {CREDIT_ENTRY}.")
    suggestion = format_suggestion(str(entry), [CREDIT_ENTRY, *paths])
    raise UserError(f"shapers entry {entry}: must be a YAML file, a registered option or {CREDIT_ENTRY}.{suggestion}")
