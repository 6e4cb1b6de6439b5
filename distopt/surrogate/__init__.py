"""Gaussian processes: fitted with GPyTorch, predicted from through a cached factor.

Only `options` loads without torch.
"""
