"""What the variational estimators share: default priors, and posteriors as attributes."""
