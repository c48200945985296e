"""Decision Transformer (Chen et al. 2021), on pixels and discrete actions."""
