"""The Reconstructive Memory Agent (Hung et al. 2019)."""
