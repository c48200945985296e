"""Auxiliary objectives: additional losses on the backbone's representation. See docs/auxiliary.md."""
