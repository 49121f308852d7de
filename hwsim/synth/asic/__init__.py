"""A design in standard cells: its area, its speed, and its energy on the user's data."""
