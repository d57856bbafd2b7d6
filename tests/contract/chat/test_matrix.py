from tests.fakes.matrix.driver import MatrixDriver
from turnkeeper.testing import ChatConformance


class TestMatrix(ChatConformance):
    driver_class = MatrixDriver
    tells_time = True
