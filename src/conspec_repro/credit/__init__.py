"""Reward shapers, which learn from episodes and transform their rewards."""
