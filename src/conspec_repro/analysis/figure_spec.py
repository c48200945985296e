"""A figure's YAML file: its runs, its panels and its claims. docs/figures.md describes the format."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from conspec_repro.analysis.claims import Claim
from conspec_repro.analysis.panels.base import Panel
from conspec_repro.analysis.registry import select_subclass_by
from conspec_repro.analysis.style import Layout, MethodStyle, TaskStyle
from conspec_repro.analysis.tuning import SearchOptions, SeedCount
from conspec_repro.errors import format_suggestion
from conspec_repro.schema import Schema

INDEX_FILE = "figure.json"  # in a results directory, where it stores the specification
Grid = Annotated[list[list[str]], Field(min_length=1)]
SearchSpace = Annotated[list[str], Field(min_length=1)]


class OverrideSection(Schema):
    overrides: list[str] = []
    presets: dict[str, list[str]] = {}  # additional overrides, by preset

    def get_overrides(self, preset: str) -> list[str]:
        return self.overrides + self.presets.get(preset, [])


class TaskEntry(OverrideSection, TaskStyle):
    target_return: float | None = None  # replaces that of the tuning section


class SearchSection(OverrideSection):
    """The candidates of a search. A condition's replace those of the tuning section."""

    grid: Grid | None = None
    space: SearchSpace | None = None  # overrides with several values, as for `conspec search`

    @model_validator(mode="after")
    def _validate_candidates(self) -> Self:
        if self.grid and self.space:
            raise ValueError("Give either grid or space, and not both")
        return self


class ConditionEntry(SearchSection, MethodStyle):
    task: str | None = None  # the only one of the figure's `tasks` on which it runs
    seeds: SeedCount | None = None  # an upper limit on the figure's seed count
    only_in: str | None = None  # a preset
    tuned_on: str | None = None  # the condition whose best trial this one uses
    takes: dict[str, str] = {}  # maps a run-valued setting to the condition that supplies the run of the same seed


class TuningSection(SearchSection, SearchOptions):
    pass


class FigureSpec(OverrideSection, Layout):
    title: str
    seeds: SeedCount
    conditions: dict[str, ConditionEntry] = {}
    tasks: dict[str, TaskEntry] = {}  # `figure_tasks.expand_tasks` repeats the conditions for each
    sweep: str | None = None  # replaces `conditions`, with one condition per combination
    tuning: TuningSection | None = None
    panels: Annotated[list[Annotated[Panel, select_subclass_by("kind")]], Field(min_length=1)]
    claims: list[Claim] = []

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        if bool(self.conditions) == bool(self.sweep):
            raise ValueError("A figure needs either conditions or a sweep")
        if self.tuned_conditions and not self.tuning:
            raise ValueError("tuned_on needs a tuning section")
        referenced = [name for entry in self.panels_and_claims for name in entry.conditions]
        sources = sorted(self.source_conditions)
        for name in [*referenced, *self.tuned_conditions, *sources]:
            if name not in self.conditions:
                suggestion = format_suggestion(name, self.conditions)
                raise ValueError(f"There is no condition called {name}.{suggestion}".rstrip("."))
        for name in [*self.tuned_conditions, *sources]:
            if self.conditions[name].takes:
                raise ValueError(f"{name} has `takes`, so `tuned_on` and `takes` cannot refer to it")
        for name in self.tuned_conditions:
            if not ((section := self.get_search_section(name)).grid or section.space):
                raise ValueError(f"{name} is tuned, so it or the tuning section needs a grid or a space")
        self._validate_trial_counts()
        return self

    def _validate_trial_counts(self) -> None:
        """If `tuning.trials` is given or used, every grid must have that many entries."""
        sections = {name: self.get_search_section(name) for name in self.tuned_conditions}
        is_used = any(section.space for section in sections.values())
        if self.tuning and (is_used or "trials" in self.tuning.model_fields_set):
            for name, section in sections.items():
                if section.grid and len(section.grid) != self.tuning.trials:
                    raise ValueError(
                        f"The grid of {name} has {len(section.grid)} entries, and tuning.trials is "
                        f"{self.tuning.trials}. Every tuned condition must have the same number of trials"
                    )

    def select_preset(self, preset: str) -> Self:
        """Return the figure without the conditions of other presets, and the panels and claims that use them."""
        excluded = {name for name, entry in self.conditions.items() if entry.only_in not in (None, preset)}
        if not excluded:
            return self
        values = self.model_dump(exclude_unset=True)
        values["conditions"] = {name: entry for name, entry in values["conditions"].items() if name not in excluded}
        for key in ("panels", "claims"):
            values[key] = [entry for entry in values.get(key, []) if excluded.isdisjoint(entry.get("conditions", []))]
        return self.model_validate(values)

    def get_search_section(self, name: str) -> SearchSection:
        """Return the section whose `grid` or `space` tunes the condition `name`."""
        entry = self.conditions[name]
        return entry if entry.grid or entry.space or not self.tuning else self.tuning

    @property
    def panels_and_claims(self) -> list[Panel | Claim]:
        return [*self.panels, *self.claims]

    @property
    def tuned_conditions(self) -> list[str]:
        return list(dict.fromkeys(entry.tuned_on for entry in self.conditions.values() if entry.tuned_on))

    @property
    def source_conditions(self) -> set[str]:
        """The conditions whose runs other conditions depend on."""
        return {source for entry in self.conditions.values() for source in entry.takes.values()}

    @property
    def probed_conditions(self) -> set[str]:
        panels = [panel for panel in self.panels if panel.requires_probes]
        return {name for panel in panels for name in panel.conditions or self.conditions}

    @property
    def inspected_conditions(self) -> set[str]:
        """The conditions whose prototypes a panel or a claim requires."""
        entries = [entry for entry in self.panels_and_claims if entry.requires_prototypes]
        return {name for entry in entries for name in entry.conditions or self.conditions}
