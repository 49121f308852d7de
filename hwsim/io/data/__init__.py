"""Data files: tables, symbols, features and recordings."""
