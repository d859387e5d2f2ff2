"""Damped inverses and small linear systems."""

from basic_model.optim.linalg import pi_adjusted_inverse, psd_inv_cholesky, solve_maybe_small

__all__ = ["pi_adjusted_inverse", "psd_inv_cholesky", "solve_maybe_small"]
