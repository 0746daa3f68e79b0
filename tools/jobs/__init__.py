"""Runs the jobs of tuning and certification in other processes, here or on a Dask cluster."""
