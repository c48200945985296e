"""Run directories, metric logs and snapshots of user code."""
