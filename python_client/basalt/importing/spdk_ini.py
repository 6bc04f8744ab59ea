"""Converts the INI files that SPDK read from 17.10 to 20.07."""

import itertools
import re

from ..declared import spelling
from ..declared.calls import Values
from ..declared.errors import ConfigError
from . import ini_file, spdk_ini_bdevs, spdk_ini_iscsi, spdk_ini_vhost
from .draft import MOST_NAMESPACES, Draft, address, room_for
from .ini_file import Line, Section

CREATE_TRANSPORT = "nvmf_create_transport"
TRANSPORT_NUMBERS = {
    "MaxQueueDepth": "max_queue_depth",
    "MaxQueuesPerSession": "max_io_qpairs_per_ctrlr",
    "InCapsuleDataSize": "in_capsule_data_size",
    "MaxIOSize": "max_io_size",
    "MaxAQDepth": "max_aq_depth",
    "MaxSRQDepth": "max_srq_depth",
    "SockPriority": "sock_priority",
}
TRANSPORT_FLAGS = {"NoSRQ": "no_srq", "C2HSuccess": "c2h_success"}
KNOWN = re.compile(
    f"global|nvmf|(transport|subsystem).*|{spdk_ini_iscsi.TITLES}|{spdk_ini_vhost.TITLES}"
)
SPDK_MODEL = "SPDK bdev Controller"


def convert(name: str, text: str, key_folder: str) -> Draft:
    draft, sections = Draft(), ini_file.read(name, text)

    def named(pattern: str) -> list[Section]:
        return [each for each in sections if re.fullmatch(pattern, each.name.lower())]

    for title, add in spdk_ini_bdevs.SECTIONS.items():
        for section in named(title):
            add(draft, section)
    for section in named("global"):
        _note_flags(draft, section)
    common: Values = {}
    for section in named("nvmf"):
        common = _transport_options(draft, section)
        _add_limit(draft, section)
    for section in named("transport.*"):
        trtype = section.require("Type").text().upper()
        values = {"trtype": trtype} | _transport_options(draft, section)
        draft.add(section.where, f"transport {trtype}", CREATE_TRANSPORT, common | values)
    for section in named("subsystem.*"):
        _add_subsystem(draft, section, common)
    spdk_ini_iscsi.add(draft, named, key_folder)
    spdk_ini_vhost.add(draft, named)
    for section in sections:
        _note_unused(draft, section)
    if named("subsystem.*"):
        draft.note(
            name,
            "each namespace gets an NGUID, and a new UUID unless the file or its SSD gives one, "
            "so hosts must disconnect before the move and connect again after it",
        )
    if named(spdk_ini_vhost.TITLES):
        draft.note(name, spdk_ini_vhost.ADVICE)
    return draft


def _note_flags(draft: Draft, section: Section) -> None:
    if line := section.take("ReactorMask"):
        draft.leave_out(line.where, line.key, f"start basaltd with -m {line.text()}")
    if (line := section.take("NoPci")) and line.flag():
        draft.leave_out(line.where, line.key, "start basaltd with --no-pci")


def _note_unused(draft: Draft, section: Section) -> None:
    title = section.name.lower()
    if not KNOWN.fullmatch(title) and title not in spdk_ini_bdevs.SECTIONS:
        draft.leave_out(section.where, f"[{section.name}]", "Basalt has no such part")
        return
    for line in section.lines:
        draft.leave_out(line.where, line.key, f"Basalt has no such setting for [{section.name}]")


def _add_limit(draft: Draft, section: Section) -> None:
    if line := section.take("MaxSubsystems"):
        values = {"max_subsystems": line.number()}
        draft.add(line.where, line.key, "nvmf_set_max_subsystems", values)


def _transport_options(draft: Draft, section: Section) -> Values:
    values: Values = {}
    for key, name in TRANSPORT_NUMBERS.items():
        if line := section.take(key):
            # The old count includes the admin queue.
            number = line.number() - (key == "MaxQueuesPerSession")
            values |= draft.option(line.where, key, CREATE_TRANSPORT, name, number)
    for key, name in TRANSPORT_FLAGS.items():
        if line := section.take(key):
            values[name] = line.flag()
    return values


def _add_subsystem(draft: Draft, section: Section, transport_options: Values) -> None:
    nqn = section.require("NQN").text()
    serial, model, limit, opening = map(section.take, ("SN", "MN", "MaxNamespaces", "AllowAnyHost"))
    hosts, listeners = section.take_all("Host"), section.take_all("Listen")
    namespaces = _numbered(section.take_all("Namespace"))
    values = {
        "nqn": nqn,
        "serial_number": serial and serial.text(),
        "model_number": model.text() if model else SPDK_MODEL,
        "max_namespaces": room_for([*namespaces, limit.number() if limit else 0]),
        "allow_any_host": bool(opening and opening.flag()),
    }
    # Made first, so that they come before the subsystem in the output.
    addresses = [_listen_address(draft, line, transport_options) for line in listeners]
    if not draft.add(section.where, f"subsystem {nqn}", "nvmf_create_subsystem", values):
        return
    if not serial:
        draft.note(section.where, f"{nqn} has no SN, so hosts will see a new serial number")
    if not hosts and not opening:
        draft.note(section.where, f"{nqn} admits no host; add a Host, or AllowAnyHost Yes")
    if not listeners:
        draft.note(section.where, f"no host can reach {nqn}; add a Listen")
    for line in hosts:
        host = {"nqn": nqn, "host": line.text()}
        draft.add(line.where, f"host {line.text()}", "nvmf_subsystem_add_host", host)
    for nsid, line in namespaces.items():
        _add_namespace(draft, nqn, nsid, line)
    for line, place in zip(listeners, addresses, strict=True):
        draft.add(line.where, "the listener", "nvmf_subsystem_add_listener", place | {"nqn": nqn})


def _numbered(lines: list[Line]) -> dict[int, Line]:
    """One that is left out later still takes its ID, so that the others keep theirs."""
    numbered: dict[int, Line] = {}
    free = (nsid for nsid in itertools.count(1) if nsid not in numbered)
    for line in lines:
        _, given, _ = line.fields("BDEV [NSID] [UUID]")
        if given.startswith("0"):  # SPDK read 010 as 8
            raise ConfigError(f"{line.where}: write the ID {given} in decimal, from 1 up")
        nsid = line.number(given) if given else next(free)
        if nsid in numbered:
            raise ConfigError(f"{line.where}: the ID {nsid} is taken at {numbered[nsid].where}")
        numbered[nsid] = line
    return numbered


def _add_namespace(draft: Draft, nqn: str, nsid: int, line: Line) -> None:
    bdev, _, uuid = line.fields("BDEV [NSID] [UUID]")
    what = f"namespace {nsid} of {nqn}"
    if nsid > MOST_NAMESPACES:
        draft.leave_out(line.where, what, f"Basalt's IDs end at {MOST_NAMESPACES}")
        return
    values = {"nqn": nqn, "bdev_name": bdev, "nsid": nsid, "uuid": uuid or None}
    draft.add(line.where, what, "nvmf_subsystem_add_ns", values)


def _listen_address(draft: Draft, line: Line, transport_options: Values) -> Values:
    """Adds its transport if need be, since the oldest files have no section for one."""
    trtype, place = line.fields("TRANSPORT ADDRESS:PORT")
    trtype = trtype.upper()
    host, _, port = place.rpartition(":")
    if trtype in spelling.FABRICS:
        if not host or not port.isdecimal():
            raise ConfigError(f'{line.where}: "{place}" lacks a port; write it as 192.0.2.1:4420')
        if not draft.has(f"transport {trtype}"):
            values = {"trtype": trtype} | transport_options
            draft.add(line.where, f"transport {trtype}", CREATE_TRANSPORT, values)
    return address(trtype, host.strip("[]"), port)
