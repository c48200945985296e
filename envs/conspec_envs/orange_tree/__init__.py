"""A re-creation of OrangeTree: the agent reaches the oranges only if it chose a flat object at the start."""
