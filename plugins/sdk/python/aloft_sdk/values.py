"""Constructors for the contract's larger records."""

from wit_world.exports.catalog import Listing, MachineType, Offer, Place
from wit_world.exports.provision import Connection_Ssh, Host, Machine, MachineState, SshTarget
from wit_world.imports.types import Accelerator, Marks


def machine_type(name: str, vcpus: float, memory_gib: float, accelerator: Accelerator | None = None) -> MachineType:
    """A whole x86-64 machine of a default family."""
    return MachineType(
        name=name,
        vcpus=float(vcpus),
        memory_gib=float(memory_gib),
        accelerator=accelerator,
        architecture="x86_64",
        local_disk_gib=None,
        by_name_only=False,
        divisible=False,
        hosts=[],
        default_host_vcpus=None,
        only_with=None,
        lacks=[],
        extras=[],
    )


def machine(machine_id: str, marks: Marks, rank: int, state: MachineState, region: str) -> Machine:
    """With no host yet."""
    return Machine(machine_id, marks, rank, state, region, None, None, None, [], None, [])


def ssh_host(user: str, address: str | None, port: int = 22, internal_address: str | None = None) -> Host:
    """A host reached by ssh at its public address, once it has one."""
    connection = Connection_Ssh(SshTarget(address, port, user)) if address else None
    return Host(connection, address or None, internal_address)


class ListingBuilder:
    """Builds a `Listing`, whose offers refer to types and places by position."""

    def __init__(self) -> None:
        self._listing = Listing([], [], [], [])
        self._types: dict[str, int] = {}
        self._places: dict[tuple[str, str | None], int] = {}

    def offer(
        self,
        sold: MachineType,
        region: str,
        zone: str | None = None,
        price: float | None = None,
        spot_price: float | None = None,
    ) -> Offer:
        """Places keep the order in which they are first offered, which settles ties in price."""
        listing = self._listing
        type_at = self._types.setdefault(f"{sold.name} {sold.accelerator}", len(self._types))
        if type_at == len(listing.machine_types):
            listing.machine_types.append(sold)
        place_at = self._places.setdefault((region, zone), len(self._places))
        if place_at == len(listing.places):
            listing.places.append(Place(region, zone, []))
        on_demand, spot = (None if amount is None else float(amount) for amount in (price, spot_price))
        listing.offers.append(Offer(type_at, place_at, on_demand, spot, False))
        return listing.offers[-1]

    def finish(self) -> Listing:
        return self._listing
