"""Compiling plugins, and starting one."""
