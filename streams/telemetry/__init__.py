"""Metrics, traces and health. `docs/monitoring.md` lists them. The libraries load only when in use."""
