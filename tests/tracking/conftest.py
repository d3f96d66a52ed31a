from reporting.conftest import original, study  # noqa: F401
