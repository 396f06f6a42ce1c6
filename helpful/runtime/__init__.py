"""Threads, partitions, progress, hashing and memory limits."""
