"""The registered ops, as Python functions with their docs."""
