"""Numbers and sentences that the terminal, the dashboard and the report all show."""

from typing import Any

from outerfold.shared.errors import counted

OUTER_WORDS = {
    "holdout": "holdout split",
    "kfold": "cross-validation fold",
    "leave_one_out": "leave-one-out split",
    "bootstrap": "bootstrap resample",
    "leave_out": "left-out site",
    "external": "external test run",
}


def estimate(metric: dict[str, Any] | None) -> str:
    return "–" if metric is None else "{:.3f} ({:.3f}–{:.3f})".format(metric["mean"], *metric["ci"])


def difference(comparison: dict[str, Any] | None) -> str:
    if not comparison:
        return ""
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(comparison["difference"], *comparison["ci"])


def p_value(comparison: dict[str, Any] | None) -> str:
    if not comparison:
        return ""
    return "<0.001" if comparison["p_adjusted"] < 0.001 else f"{comparison['p_adjusted']:.3f}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def cohort_line(cohort: dict[str, Any]) -> str:
    classes = " and ".join(f"{cohort[side]['patients']} {cohort[side]['name']}" for side in ("positive", "negative"))
    patients = counted(cohort["patients"], "simulated patient" if cohort["simulated"] else "patient")
    return f"{patients} ({classes}), {counted(cohort['rows'], 'row')} of {counted(cohort['features'], 'feature')}"


def design_line(validation: dict[str, Any]) -> str:
    return f"{counted(validation['splits'], OUTER_WORDS[validation['outer']])} × {validation['inner']} inner folds"


def footnote(summary: dict[str, Any]) -> str:
    text = f"Means over splits with 95% intervals: {summary['validation']['interval']}."
    if summary["comparisons"]:
        text += " Differences are in patient AUC; p is Holm-adjusted."
    if any(arm["ensemble"] for arm in summary["arms"].values()):
        text += (
            f" A network's AUC is that of an ensemble of {summary['validation']['inner']}, one from each inner fold."
        )
    return text


def by_arm(summary: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {comparison["arm"]: comparison for comparison in summary["comparisons"]}
