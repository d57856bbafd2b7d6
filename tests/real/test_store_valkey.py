"""Replication on Valkey, whose WAIT, unlike Redis 7.0's, ignores a script that wrote nothing."""

import pytest

from tests.contract.store.conftest import connect  # noqa: F401
from tests.contract.store.redis.test_replication import *  # noqa: F403
from tests.real.programs.conda import valkey_program


@pytest.fixture
def program():
    return valkey_program()
