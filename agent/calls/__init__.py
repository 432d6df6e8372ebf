"""Calls: their events, controls, screening and history."""
