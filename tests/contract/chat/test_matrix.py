import pytest

from tests.contract.chat import pacing
from tests.fakes.matrix.driver import MatrixDriver
from turnkeeper.testing import ChatConformance

eager, hasty = pacing.eager, pacing.hasty


@pytest.mark.usefixtures("eager", "hasty")
class TestMatrix(ChatConformance):
    driver_class = MatrixDriver
    tells_time = True

    @pytest.mark.slow
    async def test_a_connection_that_hangs_is_noticed_and_rebuilt(self, stage, driver):
        await super().test_a_connection_that_hangs_is_noticed_and_rebuilt(stage, driver)
