"""Safety filters and their parts."""
