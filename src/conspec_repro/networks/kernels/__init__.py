"""Numba kernels that replace torch layers on the CPU, where torch's per-call overhead dominates."""
