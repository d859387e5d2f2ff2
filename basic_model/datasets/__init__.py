"""Minari datasets: reading them into batches, and recording episodes as one."""
