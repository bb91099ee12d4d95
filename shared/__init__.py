"""Cohort, readers, artifact store, task messages and errors."""
