"""What the benchmarks import. Nothing here is a command."""
