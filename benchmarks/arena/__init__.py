"""Our methods against other optimisers, on the same problems, seeds and initial designs."""
