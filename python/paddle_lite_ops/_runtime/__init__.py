"""Tensors, scopes and the Executor."""
