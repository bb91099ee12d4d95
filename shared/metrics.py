"""Scores by patient, and the AUC. Tuning and the final results use the same code."""

import numpy as np

THRESHOLD = 0.5


def by_unit(unit: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each unit, and the mean of its scores."""
    _, first, index, counts = np.unique(unit, return_index=True, return_inverse=True, return_counts=True)
    # Averaging the differences from one row keeps equal scores exactly tied, however many rows there are.
    return first, scores[first] + np.bincount(index, scores - scores[first][index]) / counts


def placements(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each row, the share of the other class that it is ranked correctly against. Ties count half."""
    positive = labels == 1
    if positive.all() or not positive.any():
        raise ValueError("An AUC needs both classes, and these rows hold one.")
    result = np.empty(len(scores))
    for own, sign in ((positive, 1), (~positive, -1)):
        others, values = np.sort(sign * scores[~own]), sign * scores[own]
        result[own] = (others.searchsorted(values) + others.searchsorted(values, "right")) / (2 * len(others))
    return result


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    return float(placements(labels, scores)[labels == 1].mean())


def measure(metric: str, labels: np.ndarray, unit: np.ndarray, scores: np.ndarray) -> float:
    """A tuning metric, such as auc_patient or accuracy_spectrum."""
    name, level = metric.split("_")
    if level == "patient":
        first, scores = by_unit(unit, scores)
        labels = labels[first]
    return auc(labels, scores) if name == "auc" else float(np.mean((scores > THRESHOLD) == labels))
