"""The logic that both architectures are built from."""
