"""What the public estimators share: fitting, online fitting and choosing among models."""
