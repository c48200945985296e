"""Agents, which select actions and learn from episodes and shaped rewards."""
