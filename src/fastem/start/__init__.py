"""Initialisation: functions that build a starting model from the settings and the data."""
