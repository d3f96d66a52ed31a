"""The code and files behind a plugin."""
