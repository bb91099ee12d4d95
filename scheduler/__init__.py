"""Spec, splits, task graph, state, dispatch, statistics and report."""
