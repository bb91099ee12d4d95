"""Slots, the task bodies and the Celery worker."""
