"""How well the probabilities of `predict` come true on new rows: `python -m benchmarks.probabilities`."""

from itertools import product

import numpy as np
import pandas as pd

from neuroprct import evaluate, predict
from neuroprct.core.design.probabilities import Calibration, brier_score

N_FEATURES = 200
N_NEW_ROWS = 400
N_COHORTS = 8
EFFECTS = {"none": 0.0, "weak": 0.6, "strong": 1.1}


def cohort(
    random: np.random.Generator, n_rows: int, n_classes: int, effect: float
) -> tuple[np.ndarray, np.ndarray]:
    """Features that share half their variance in blocks of five. Each class is raised in ten of its own."""
    classes = np.arange(n_rows) % n_classes
    shared = np.repeat(random.normal(size=(n_rows, N_FEATURES // 5)), 5, axis=1)
    noise = (shared + random.normal(size=shared.shape)) / np.sqrt(2)
    return noise + effect * (np.arange(N_FEATURES) // 10 == classes[:, None]), classes


def measure(n_classes: int, n_rows: int, effect: str, seed: int) -> list[dict[str, float]]:
    """For each default pipeline, how sure it was, how often right, and what a perfect slope would score."""
    random = np.random.default_rng(seed)
    training = cohort(random, n_rows, n_classes, EFFECTS[effect])
    rows, classes = cohort(random, N_NEW_ROWS, n_classes, EFFECTS[effect])
    results = evaluate(*training, task="classify", cv=5, allow_outliers=True, n_jobs=1)
    found = predict(results, rows, allow_outliers=True, n_jobs=1)
    table = []
    for _, own in found.predictions.groupby(["method", "classifier"]):
        probabilities = own.filter(like="probability").to_numpy()
        if n_classes == 2:
            probabilities = np.hstack([1 - probabilities, probabilities])
        decisions = own.filter(like="decision").to_numpy().squeeze()
        with_hindsight = Calibration.fitted(classes, decisions, np.arange(N_NEW_ROWS))
        table.append(
            {
                "highest probability": probabilities.max(axis=1).mean(),
                "accuracy": np.mean(own["predicted"] == classes),
                "brier": brier_score(classes, probabilities),
                "with hindsight": brier_score(classes, with_hindsight.probabilities(decisions)),
            }
        )
    return table


def main() -> None:
    table = []
    for n_classes, n_rows, effect, seed in product((2, 4), (32, 120), EFFECTS, range(N_COHORTS)):
        design = {"classes": n_classes, "rows": n_rows, "effect": effect}
        table += [design | row for row in measure(n_classes, n_rows, effect, seed)]
    print(pd.DataFrame(table).groupby(["classes", "rows", "effect"], sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
