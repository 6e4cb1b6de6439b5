"""Tests the claims of Xian et al. (2025) on the results of jobs/paper/."""
