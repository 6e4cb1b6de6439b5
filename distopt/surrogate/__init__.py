"""Gaussian processes in NumPy, published to methods as a `Belief` and to people as a `Forecaster`.

docs/surrogate.md describes the model, and docs/knowledge.md what it takes in besides results.
"""
