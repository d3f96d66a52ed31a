"""Results for people: files, the report, replay and the terminal."""
