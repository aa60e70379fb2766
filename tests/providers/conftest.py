from tests.providers.hosted import hosted  # noqa: F401
