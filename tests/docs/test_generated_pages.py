"""docs/api.md and docs/settings.md must match the code and the configuration."""

import re
import runpy
from pathlib import Path

import pytest

from conspec_repro.auxiliary.registry import load_objectives
from conspec_repro.components import BackboneSettings, CreditSettings, EnvironmentSettings
from conspec_repro.training.settings import RunSettings

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(ROOT / "scripts/generate_docs.py"))


@pytest.mark.parametrize("page_name", ["api.md", "settings.md"])
def test_generated_page_is_up_to_date(generator, page_name):
    expected = generator["RENDERERS"][page_name]()
    assert (ROOT / "docs" / page_name).read_text("utf-8") == expected, "Run python scripts/generate_docs.py."


def test_settings_page_lists_every_schema_field():
    keys = re.findall(r"^\|[^|]+\| `([\w.]+)`", (ROOT / "docs/settings.md").read_text("utf-8"), re.MULTILINE)
    groups = {"env": EnvironmentSettings, "backbone": BackboneSettings, "credit": CreditSettings}
    models = [(f"{group}.", model) for group, base in groups.items() for model in base.registry.values()]
    models += [(f"auxiliary.{name}.", objective.settings_type) for name, objective in load_objectives().items()]
    expected = {
        prefix + field
        for prefix, model in [("", RunSettings), *models]
        if model.__module__.startswith("conspec_repro.") and "code" not in model.model_fields  # built-in components
        for field in model.model_fields.keys() - {"name", "preset", "fingerprints"}
    }
    assert {key for key in expected if not any(f"{listed}.".startswith(f"{key}.") for listed in keys)} == set()


def test_descriptions_are_read_from_yaml_comments(generator):
    Path("option.yaml").write_text(
        "# The header.\n"
        "size: 4\n"
        "mode: top  # first line,\n"
        "           # second line\n"
        "# Above the key.\n"
        "shaper:\n"
        "  lr: 1.0\n"
        "  alpha: 0.5  # nested\n"
        "when:\n"
        "  preset=laptop:\n"
        "    env: {size: 2}  # conditional\n"
    )
    assert generator["read_descriptions"](Path("option.yaml")) == {
        "size": "",
        "mode": "first line, second line",
        "shaper": "Above the key.",
        "shaper.lr": "the learning rate",
        "shaper.alpha": "nested",
    }
