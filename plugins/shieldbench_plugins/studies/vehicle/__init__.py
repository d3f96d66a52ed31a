"""The paper's vehicle (section V-A)."""
