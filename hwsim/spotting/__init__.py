"""Always-on keyword spotting: training a spotter, listening with it, and counting what it finds."""
