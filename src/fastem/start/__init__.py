"""Where a fit starts: functions from settings and data to a model."""
