"""Metrics, traces and health.

`docs/reference/monitoring.md` lists them. The libraries load only when in use.
"""
