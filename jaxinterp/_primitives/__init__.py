"""What JAX sees: the primitives and their rules."""
