"""How far to trust a fit: standard errors, intervals and tests."""
