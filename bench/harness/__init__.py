"""Runs Kiln and its peers side by side. Only `peers` needs more than the standard library.

A new workload is an entry in `catalog.py`, a function in `bench/workloads/` for Kiln, and one in
`peers/expressions.py` that serves PyTorch, JAX and their reference alike.
"""
