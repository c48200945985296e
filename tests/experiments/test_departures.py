import pytest

from conspec_repro.analysis.conditions import Condition, select_defining_settings
from conspec_repro.config.compose import compose_run
from conspec_repro.experiments.departures import add_departures


@pytest.mark.parametrize(
    ("overrides", "key", "expected"),
    [
        ("env.keys=3", "env.keys", None),
        ("env.keys=6", "env.keys", [6, 4]),
        ("env=montezuma", "env.game", None),
        ("env=orange_tree env.variant=black", "env.variant", None),
        ("env=orange_tree_unity env.path=simulator", "env.path", None),
        ("credit=conspec_eq3", "credit", None),
        ("credit=conspec_early", "credit", ["conspec_early", "conspec_eq2"]),
    ],
)
def test_a_task_is_compared_with_the_papers_nearest_experiment(overrides, key, expected):
    settings = compose_run(["preset=paper", *overrides.split()])
    condition = Condition("", select_defining_settings(settings.model_dump(mode="json")))
    add_departures([condition])
    assert condition.departures.get(key) == expected
