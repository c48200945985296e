"""Resuming run directories of the first release, whose hashes do not include fingerprints of the user's code."""

from typing import TYPE_CHECKING

from conspec_repro.runs.directory import RunDirectory
from conspec_repro.runs.references import create_file_reference
from conspec_repro.training.plugins import PluginSettings
from conspec_repro.training.user_code import GROUPS, load_working_code

if TYPE_CHECKING:
    from conspec_repro.training.settings import RunSettings


def find_unfingerprinted_run(settings: "RunSettings") -> RunDirectory | None:
    """Return the directory that `settings` had without `fingerprints`, if it exists and its code is unchanged."""
    plugins = {group: value for group in GROUPS if isinstance(value := getattr(settings, group), PluginSettings)}
    if not all(plugin.code.location.exists() for plugin in plugins.values()):
        return None
    legacy_plugins = {
        group: plugin.model_copy(update={"code": create_file_reference(plugin.code.location)})
        for group, plugin in plugins.items()
    }
    directory = settings.copy_with(fingerprints=None, **legacy_plugins).directory
    if not (metadata := directory.read_metadata()):
        return None
    config = directory.read_config()
    if any(config[group].keys() != plugin.model_dump().keys() for group, plugin in plugins.items()):
        return None  # the legacy hash does not distinguish a null argument from a missing one
    if "segments" in metadata:  # resumed by a later release, which stored the fingerprints
        return directory if config.get("fingerprints") == settings.fingerprints else None
    started_at = (directory.path / "config.yaml").stat().st_mtime
    for sources in load_working_code(settings).values():
        paths = [module.path for module in sources.modules.values()]
        paths += [file.path for file in sources.data_files.values()]
        paths = [path for path in paths if all(path != plugin.code.location for plugin in plugins.values())]
        is_modified = any(path.stat().st_mtime > started_at for path in paths)
        stored_versions = metadata.get("versions", {})
        is_upgraded = any(stored_versions.get(name, version) != version for name, version in sources.versions.items())
        if is_modified or is_upgraded:
            return None
    return directory
