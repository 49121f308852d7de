"""HTK's models and features."""
