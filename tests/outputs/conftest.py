"""Saved folders, shared because drawing them is the slow part."""

import numpy as np
import pandas as pd
import pytest

from neuroprct.inputs.study import ConfoundTerm
from neuroprct.layouts.geometry import Geometry
from neuroprct.layouts.picture import PictureLayout
from tests.outputs.made_up import SCRIPT, blob, method, results_of, table_space, volume_space


def saved(results, tmp_path_factory):
    return results, results.save(tmp_path_factory.mktemp("saved") / "out")


@pytest.fixture(scope="session")
def brain(tmp_path_factory):
    """A cluster in the left hemisphere, a negative one in the right, and a method with an empty map."""
    space = volume_space()
    left, right = blob(space, (-40, 8, 0)), blob(space, (32, -48, 24), 8)
    effect = 1.0 * left + blob(space, (-40, 8, 0), 1) - right
    extras = {"own_maps": {"accuracy": 0.5 + effect / 5}, "null_maxima": np.arange(39) % 10}
    methods = {"plda": method(left | right, **extras), "empty": method(left & right)}
    results = results_of(
        space,
        methods,
        effect,
        paired_effect=2 * effect,
        null=dict.fromkeys(methods, np.linspace(0.3, 0.7, 39)),
    )
    return saved(results, tmp_path_factory)


@pytest.fixture(scope="session")
def picture(tmp_path_factory):
    """Twelve rows of eight pixels, with a patch selected at the top right."""
    mask, patch = np.ones((12, 8), bool), np.zeros((12, 8), bool)
    patch[1:4, 5:8] = True
    mean = np.indices(mask.shape)[0].astype(np.float32)
    space = PictureLayout(Geometry.of_picture(mask.shape), mask, mean=mean)
    return saved(
        results_of(space, {"plda": method(patch.ravel())}, 1.0 * patch.ravel(), labels=(0, SCRIPT)),
        tmp_path_factory,
    )


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """Everything optional at once, with markup and formulae wherever users' text can go."""
    space, stable = table_space(), np.arange(30) < 4
    space.feature_names[:3] = SCRIPT, "=HYPERLINK(1)", "$x_^$"
    tables = {
        "tuning": pd.DataFrame(
            {"lam": [None, 0.9995], "kind": [1, "a"], "balanced_accuracy": [0.5, 0.75]}
        ).assign(status="exploratory"),
        "stability_path": pd.DataFrame(
            {"feature": [0, 0, 9, 9], "penalty": [0.9, 0.5] * 2, "perc": [0.2, 1, 0, 0.1]}
        ),
    }
    found = method(
        stable,
        description=SCRIPT,
        tables=tables,
        own_maps={"weight_ratio": np.linspace(-1, 1, 30), "sign_consistency": np.ones(30)},
        facts={"note": SCRIPT, "false_positive_share": 0.1, "chosen_C": [1, 4]},
    )
    results = results_of(
        space,
        {f"../{SCRIPT}": found},
        np.append(np.inf, np.linspace(-1, 1, 29)),
        scores={f"../{SCRIPT}": 0.6, "confounds": 0.7},
        labels=("=1+1", SCRIPT),
        confound_coding=[ConfoundTerm(SCRIPT, "category", SCRIPT, ["a", SCRIPT])],
        left_out=[{"row": 4, "id": SCRIPT, "label": "=1+1", "reason": SCRIPT}],
        notes=[SCRIPT],
        options={"where": SCRIPT},
    )
    results.performance["biased_balanced_accuracy"] = 0.95
    return saved(results, tmp_path_factory)
