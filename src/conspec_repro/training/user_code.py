"""Loading the user's code for a run: from the working files to train, and from the run's snapshot to open it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conspec_repro.errors import UserError
from conspec_repro.runs.directory import RunDirectory
from conspec_repro.runs.imports import SOURCE_FINDER, UserModule
from conspec_repro.runs.references import check_unchanged, create_file_reference
from conspec_repro.runs.snapshots import read_manifest, read_snapshot, write_snapshot
from conspec_repro.runs.sources import Sources, compute_data_digest, scan_sources
from conspec_repro.runs.trust import is_trusted, mark_trusted
from conspec_repro.training.plugins import PluginSettings

if TYPE_CHECKING:
    from conspec_repro.training.settings import RunSettings

GROUPS = ("env", "backbone", "credit", "shapers", "auxiliary")

_loaded_fingerprints: dict[str, str] | None = None


def load_working_code(settings: "RunSettings") -> dict[str, Sources]:
    """Make the user's current files importable, and return each config group's sources, where it has any."""
    sources_by_group: dict[str, Sources] = {}
    for group in GROUPS:
        component = getattr(settings, group)
        # An environment's entry point is known only once the module that registers it has been imported.
        scanned = None
        while component and (dependencies := component.list_dependencies()) and dependencies != scanned:
            sources_by_group[group] = scan_sources(scanned := dependencies, settings.out)
            _select_sources(sources_by_group)
            component.import_dependencies()
    _select_sources(sources_by_group)
    return sources_by_group


def compute_fingerprints(sources_by_group: Mapping[str, Sources]) -> dict[str, str] | None:
    fingerprints = {group: sources.fingerprint for group, sources in sources_by_group.items()}
    return {group: fingerprint for group, fingerprint in fingerprints.items() if fingerprint} or None


def load_verified_code(settings: "RunSettings") -> dict[str, Sources]:
    """As `load_working_code`, but raise `UserError` if the files are not those in `settings.fingerprints`."""
    sources_by_group = load_working_code(settings)
    actual = compute_fingerprints(sources_by_group) or {}
    for group, expected in (settings.fingerprints or {}).items():
        if actual.get(group) != expected:
            raise UserError(
                f"The code or data files of {group}={getattr(settings, group).label} changed after the command "
                "started. Repeat the command to train the new version."
            )
    return sources_by_group


def ensure_code_loaded(settings: "RunSettings") -> None:
    """Load the code of `settings` from the working files, unless that version is loaded already."""
    if settings.fingerprints and settings.fingerprints != _loaded_fingerprints:
        load_verified_code(settings)


def unload_code() -> None:
    """Restore Python's own import of the user's modules, so that `importlib.reload` reads their files again."""
    _select_sources({})


def save_code(settings: "RunSettings", sources_by_group: Mapping[str, Sources]) -> None:
    """Write the run's snapshot, and record that this user trusts it."""
    if settings.names_user_code:
        manifest = write_snapshot(settings.directory.code_path, sources_by_group)
        mark_trusted(_describe_code(settings, manifest))


def trust_working_code(settings: "RunSettings") -> None:
    """Trust the code that `settings` specify, so that a finished run without a snapshot can be opened."""
    if settings.names_user_code:
        mark_trusted(_describe_code(settings, None))


def load_stored_code(directory: RunDirectory, settings: "RunSettings", trust_code: bool) -> dict[str, Sources]:
    """Make the code of the run in `directory`, with its stored `settings`, importable as in training.

    Return its sources. Raise `UserError` if this user has not trained with that code, unless `trust_code` is set.
    """
    global _loaded_fingerprints
    sources_by_group: dict[str, Sources] = {}
    if settings.names_user_code:
        manifest = read_manifest(directory.code_path)
        if not (trust_code or is_trusted(_describe_code(settings, manifest))):
            raise UserError(
                f"Opening {directory.path} would run code that its config.yaml names, and there is no record that you "
                "trained it. If you trust its author, add trust_code=true."
            )
        if manifest is None:
            _check_plugins_unchanged(settings)
            load_verified_code(settings)
        else:
            sources_by_group = read_snapshot(directory.code_path, manifest)
            _select_sources(sources_by_group)
    elif settings.fingerprints:
        _check_registered_modules_unchanged(settings, settings.fingerprints)
    _loaded_fingerprints = settings.fingerprints  # installed packages may have been upgraded since
    return sources_by_group


def check_data_unchanged(
    sources_by_group: Mapping[str, Sources], directory: RunDirectory, overridden_names: set[str]
) -> None:
    """Raise `UserError` if a data file has changed since training, unless it is in `overridden_names`."""
    for sources in sources_by_group.values():
        for name, file in sources.data_files.items():
            if name not in overridden_names and file.path.exists() and compute_data_digest(file.path) != file.digest:
                raise UserError(
                    f"{file.path} has changed since the run was trained. Restore it, or name the file to use in an "
                    f"override. Files up to 1 MB have a copy under {directory.code_path}."
                )


def _describe_code(settings: "RunSettings", manifest: Any) -> list[Any]:
    """Return the key of the code's trust record. Without a snapshot, it includes the working directory."""
    components = [value for value in settings.components.values() if value.names_user_code]
    descriptions = [component.model_dump(mode="json", exclude={"code": {"name"}}) for component in components]
    return [descriptions, str(Path.cwd()) if manifest is None else manifest]


def _check_plugins_unchanged(settings: "RunSettings") -> None:
    for component in (settings.backbone, settings.credit):
        if isinstance(component, PluginSettings) and not settings.fingerprints:
            check_unchanged(component.code, create_file_reference(component.code.location))


def _check_registered_modules_unchanged(settings: "RunSettings", fingerprints: Mapping[str, str]) -> None:
    """A registered component is imported before its run is opened, so no snapshot can replace its module."""
    for group, sources in load_working_code(settings).items():
        if sources.modules and sources.fingerprint != fingerprints.get(group):
            raise UserError(
                f"The code or data files of {group}={getattr(settings, group).label} have changed since the run was "
                "trained. Restore that version to open the run."
            )


def _select_sources(sources_by_group: Mapping[str, Sources]) -> None:
    global _loaded_fingerprints
    modules: dict[str, UserModule] = {}
    for sources in sources_by_group.values():
        data_digest = "".join(file.digest for file in sources.data_files.values())  # a module may read them on import
        for name, module in sources.modules.items():
            selected = modules.setdefault(name, module._replace(digest=module.digest + data_digest))
            if not selected.digest.startswith(module.digest):
                raise UserError(f"{selected.path} and {module.path} are both imported as {name}. Rename one.")
    SOURCE_FINDER.select_modules(modules)
    _loaded_fingerprints = compute_fingerprints(sources_by_group)
