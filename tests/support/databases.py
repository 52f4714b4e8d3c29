"""For tests that replace the whole database."""

import pytest
from django.apps import apps
from django.db import connection

from controlplane.db.backup.tables import lasting_models


@pytest.fixture
def use_database(transactional_db):
    """Gives a function that points Django at a SQLite file, until the test ends."""
    if connection.vendor != "sqlite":
        pytest.skip("it swaps SQLite files")
    original = connection.settings_dict["NAME"]

    def use(path):
        connection.close()
        connection.settings_dict["NAME"] = str(path)

    yield use
    use(original)


def lasting_rows():
    return {label: list(model.objects.order_by("pk").values()) for label, model in lasting_models(apps).items()}
