"""What the benchmarks run on: processes, stores, the load and the other contenders."""
