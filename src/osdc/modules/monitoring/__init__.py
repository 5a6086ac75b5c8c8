"""Metrics, alerts and the fleet's dashboard."""
