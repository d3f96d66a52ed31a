from ledger import finished, study, undisturbed  # noqa: F401
