"""Multi-key-to-door: every key opens the next door, and only the last door is rewarded."""
