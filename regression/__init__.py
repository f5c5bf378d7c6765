"""Offline regression: run cases against an agent, judge its answers, and compare runs."""
