from tests.entry_points import entry_points_read_once  # noqa: F401
