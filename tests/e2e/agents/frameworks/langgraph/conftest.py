import pytest


@pytest.fixture
def shop(graph_shop):
    return graph_shop
