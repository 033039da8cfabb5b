"""The reference backend: plain JAX, for every platform, rank and dtype."""
