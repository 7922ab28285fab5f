"""Executors store the partitions of a table and run functions on them. They know nothing about trees.

base          The `Executor` interface, and `MemoryExecutor` for a table in memory.
disk          `DiskExecutor`: local threads that store their results in temporary files.
spill         The format of those files.
cluster       `DaskExecutor`: the workers of a Dask cluster.
memory_limit  The default memory limit on this machine.
"""
