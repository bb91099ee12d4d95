"""The Flask dashboard and the HTTP API."""
