"""Our ops as PyTorch's operators."""
