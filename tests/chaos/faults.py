"""The faults, and the plan of them that a seed stands for. Faults on different things overlap."""

import asyncio
import random
import signal
from dataclasses import dataclass

from tests.chaos.fleet import LEASE, REPLICAS, cut

_LONGEST_OUTAGE = 0.6
_TRAP_PATIENCE = 5


@dataclass(frozen=True)
class Fault:
    number: int
    after: int
    """How many outcomes come first. By the clock, faults would pile up on a slow machine."""
    kind: str
    replica: int
    severity: float
    """From 0 to 1."""

    async def strike(self, fleet):
        await KINDS[self.kind][1](fleet, fleet.replicas[self.replica], self)


async def until(condition):
    while not condition():  # noqa: ASYNC110 - the checker knows no event loop
        await asyncio.sleep(0.02)


async def kill(process):
    assert process.is_running, f"{process.folder.name} exited by itself"
    await process.kill()


async def terminate(process):
    assert process.is_running, f"{process.folder.name} exited by itself"
    code = await process.terminate()
    assert code == 0, f"{process.folder.name} exited with {code} on SIGTERM"


async def _kill(fleet, replica, fault):
    async with replica.in_use:
        await kill(replica)
        if fault.kind == "SIGKILL, fresh state_dir":
            replica.configure(state_dir=f"state-{fault.number}")
        await replica.start()


async def _terminate(fleet, replica, fault):
    async with replica.in_use:
        await terminate(replica)
        await replica.start()


async def _freeze(fleet, replica, fault):
    async with replica.in_use:
        replica.send_signal(signal.SIGSTOP)
        # Its peers look for ended leases once a second, so only some of these are taken over.
        await asyncio.sleep(LEASE + 0.2 + 1.5 * fault.severity)
        replica.send_signal(signal.SIGCONT)


async def _cut(fleet, replica, fault):
    async with replica.link.in_use:
        await cut(replica.link.proxies, (LEASE + 1.5) * fault.severity**2)


def _end_host(end):
    async def strike(fleet, replica, fault):
        async with fleet.host.in_use, fleet.witness.holding_a_hosted_turn():
            await end(fleet.host)
            await fleet.host.start()

    return strike


async def _cut_off_host(fleet, replica, fault):
    async with fleet.host.in_use:
        async with fleet.witness.holding_a_hosted_turn() as has_ended:
            await cut([fleet.host.proxy], _LONGEST_OUTAGE * fault.severity)
        await until(has_ended)  # The host must live for the turn to be attached to again.


def _lose_reply(request):
    async def strike(fleet, replica, fault):
        # Set again if it is not sprung, since the primary may have moved.
        while True:
            lost = replica.link.servers[fleet.redis.primary.port].lose_next_reply(request)
            try:
                await asyncio.wait_for(lost.wait(), _TRAP_PATIENCE)
            except TimeoutError:
                continue
            return

    return strike


def _on_redis(method):
    async def strike(fleet, replica, fault):
        async with fleet.redis_in_use:
            # Seen through even if the run stops, or it would start a server after the clean-up.
            work = asyncio.ensure_future(asyncio.to_thread(getattr(fleet.redis, method)))
            try:
                await asyncio.shield(work)
            finally:
                await work

    return strike


def _outage(name, trouble):
    async def strike(fleet, replica, fault):
        service, seconds = getattr(fleet, name), _LONGEST_OUTAGE * fault.severity
        await (service.misbehave(trouble, seconds) if trouble else service.go_away(seconds))

    return strike


def _lasting(fault_on, kind):
    """A fault that stays until health has had its chance to name it, as a problem of `kind`."""

    async def strike(fleet, replica, fault):
        async with fleet.lasting_fault:
            async with fault_on(fleet):
                await fleet.health.during(fault.kind, kind)
            await fleet.health.after(fault.kind, kind)

    return strike


WITHOUT_A_HOST = {
    # Each with its weight. A restart costs a second of CPU time, and Redis's faults stop everyone.
    "SIGKILL, same state_dir": (8, _kill),
    "SIGKILL, fresh state_dir": (6, _kill),
    "SIGTERM": (6, _terminate),
    "SIGSTOP past the lease": (8, _freeze),
    "link to Redis cut": (14, _cut),
    "reply to an accept lost": (10, _lose_reply(b'"inbox_limit"')),
    "reply to a commit lost": (14, _lose_reply(b'"revision"')),
    "reply to a claim lost": (6, _lose_reply(b'[["api",')),
    "Redis SIGKILL": (2.5, _on_redis("kill_and_restart")),
    "Sentinel failover": (1.5, _on_redis("fail_over")),
    "CLIENT KILL TYPE pubsub": (3, _on_redis("drop_subscribers")),
    "platform down": (4, _outage("platform", None)),
    "platform answers 503": (4, _outage("platform", "busy")),
    "platform hangs up": (4, _outage("platform", "mute")),
    "agent down": (4, _outage("agent", None)),
    "agent answers 503": (4, _outage("agent", "busy")),
    "agent hangs up": (4, _outage("agent", "mute")),
    "agent fails every turn": (1, _lasting(lambda it: it.agent.misbehaving("locked"), "agent")),
    "platform stays hung up": (1, _lasting(lambda it: it.platform.misbehaving("deaf"), "adapter")),
    "Redis full": (1, _lasting(lambda it: it.redis_full(), "store")),
}
KINDS = WITHOUT_A_HOST | {
    "host SIGKILL": (1.5, _end_host(kill)),
    "host SIGTERM": (1.5, _end_host(terminate)),
    "link to the host cut": (3, _cut_off_host),
}


def plan(seed, count, messages, *, spare_first, among=KINDS):
    """Every kind once, and the rest by weight. The first replica can be spared from being ended."""
    chance = random.Random(f"faults {seed}")
    weights = [weight for weight, _ in among.values()]
    kinds = [*among, *chance.choices(list(among), weights, k=count - len(among))]
    chance.shuffle(kinds)
    places = sorted(chance.randint(1, messages) for _ in kinds)
    faults = []
    for number, (at, kind) in enumerate(zip(places, kinds, strict=True)):
        first = int(spare_first and KINDS[kind][1] in (_kill, _terminate))
        faults.append(Fault(number, at, kind, chance.randrange(first, REPLICAS), chance.random()))
    return faults
