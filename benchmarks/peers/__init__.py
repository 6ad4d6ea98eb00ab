"""The halves of the benchmarks that run inside a real compiler, under `scripts/peer`, where there is no minitir."""
