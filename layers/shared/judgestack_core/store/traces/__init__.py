"""Traces, and the record of what else holds their text."""
