"""The encoded review table, its tokens and its votes."""
