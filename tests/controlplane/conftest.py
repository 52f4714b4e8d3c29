from tests.support.cast import cast, cluster  # noqa: F401
