"""Further columns, computed from stored traces."""
