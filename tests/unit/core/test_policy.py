import pytest

from tests.unit.core.world import Simulation, policy
from turnkeeper import Route


@pytest.mark.parametrize(
    ("chat", "thread", "agent"),
    [
        ("team", "ops", "for the thread"),
        ("team", "other", "for the chat"),
        ("team", None, "for the chat"),
        ("elsewhere", "ops", "agent"),
    ],
)
def test_the_narrowest_route_picks_the_agent(chat, thread, agent):
    routes = {"team": "for the chat", "team/ops": "for the thread"}
    assert policy(routes=routes).agent_for(Route("chat", chat, thread)) == agent


@pytest.mark.parametrize(
    ("allow", "in_group", "allowed"),
    [
        (set(), False, False),
        ({"*"}, False, True),
        ({"u"}, False, True),
        ({"u"}, True, True),
        ({"other"}, True, False),
        ({"c1"}, True, True),
        ({"c1"}, False, False),
    ],
)
def test_access_is_by_user_or_by_group_and_denied_by_default(allow, in_group, allowed):
    world = Simulation(allow=allow)
    world.write("hello", in_group=in_group)
    assert bool(world.turn) is allowed
