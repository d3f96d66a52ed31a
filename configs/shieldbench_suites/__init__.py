"""The suites that ship with shieldbench: one YAML file per question."""
