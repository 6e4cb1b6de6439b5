"""Tests the claims of Xian et al. (2025) at the sizes that two cores allow."""
