"""The folded architecture: units share their arithmetic over a static schedule."""
