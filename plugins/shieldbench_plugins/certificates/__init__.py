"""The paper's guarantees as formulas."""
