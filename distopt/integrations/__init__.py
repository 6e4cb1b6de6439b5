"""distopt as the optimiser inside Optuna and Ray Tune. See `docs/integrations.md`."""
