"""Execution utilities that contain no tree logic.

jit              Numba decorators for kernels and for the structs that they share
jit_cache        The on-disk cache of compiled kernels
column_pointers  Zero-copy column access and prefetching inside kernels
threads          The thread pool, and the meaning of `n_jobs`
executors        Map functions over partitions in memory, on disk or on Dask
atomic_write     Output files that are written completely or not at all
"""
