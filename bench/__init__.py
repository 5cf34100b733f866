"""Benchmarks of taskbag beside its peers. Run them through ./dev bench."""
