"""Speed and memory, as ratios beside peers in one run. docs/benchmarks.md gives the method."""
