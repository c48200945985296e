"""Recurrent PPO (Schulman et al. 2017)."""
