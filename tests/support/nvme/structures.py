"""Identify data and log pages. Fields keep the specification's names."""

from types import SimpleNamespace

ANA_OPTIMIZED, ANA_NON_OPTIMIZED, ANA_INACCESSIBLE = 1, 2, 3
DISCOVERY_RECORD_SIZE = 1024


def _number(raw):
    return int.from_bytes(raw, "little")


def _text(raw):
    return raw.rstrip(b"\0 ").decode()


def _parse(raw, **layout):
    """Each field is (offset, size), and then how to convert it if it is not a number."""
    fields = {
        name: (convert[0] if convert else _number)(raw[offset : offset + size])
        for name, (offset, size, *convert) in layout.items()
    }
    return SimpleNamespace(**fields)


def controller(raw):
    return _parse(
        raw,
        sn=(4, 20, _text),
        mn=(24, 40, _text),
        fr=(64, 8, _text),
        cmic=(76, 1),
        mdts=(77, 1),
        cntlid=(78, 2),
        ver=(80, 4),
        oaes=(92, 4),
        ctratt=(96, 4),
        cntrltype=(111, 1),
        acl=(258, 1),
        aerl=(259, 1),
        lpa=(261, 1),
        elpe=(262, 1),
        kas=(320, 2),
        anatt=(342, 1),
        anacap=(343, 1),
        anagrpmax=(344, 4),
        nanagrpid=(348, 4),
        sqes=(512, 1),
        cqes=(513, 1),
        maxcmd=(514, 2),
        nn=(516, 4),
        oncs=(520, 2),
        fuses=(522, 2),
        vwc=(525, 1),
        ocfs=(534, 2),
        sgls=(536, 4),
        mnan=(540, 4),
        subnqn=(768, 256, _text),
        ioccsz=(1792, 4),
        iorcsz=(1796, 4),
        icdoff=(1800, 2),
        msdbd=(1803, 1),
    )


def namespace(raw):
    lba_format = 128 + 4 * (raw[26] & 0xF)
    return _parse(
        raw,
        nsze=(0, 8),
        ncap=(8, 8),
        nuse=(16, 8),
        nsfeat=(24, 1),
        nmic=(30, 1),
        rescap=(31, 1),
        dlfeat=(33, 1),
        npwg=(64, 2),
        mssrl=(74, 2),
        mcl=(76, 4),
        msrc=(80, 1),
        anagrpid=(92, 4),
        nguid=(104, 16, bytes),
        eui64=(120, 8, bytes),
        metadata_size=(lba_format, 2),
        block_size=(lba_format + 2, 1, lambda lbads: 1 << lbads[0]),
    )


def namespace_list(raw):
    nsids = [_number(raw[at : at + 4]) for at in range(0, len(raw), 4)]
    return [nsid for nsid in nsids if nsid]


def descriptors(raw):
    names, found, at = {1: "eui64", 2: "nguid", 3: "uuid", 4: "csi"}, {}, 0
    while length := raw[at + 1]:
        found[names[raw[at]]] = raw[at + 4 : at + 4 + length]
        at += 4 + length
    return found


def smart_log(raw):
    return _parse(
        raw,
        critical_warning=(0, 1),
        data_units_read=(32, 16),
        data_units_written=(48, 16),
        host_reads=(64, 16),
        host_writes=(80, 16),
        media_errors=(160, 16),
        error_entries=(176, 16),
    )


def error_log(raw):
    """The entries that are in use, newest first."""
    layout = {
        "count": (0, 8),
        "sqid": (8, 2),
        "cid": (10, 2),
        "status": (12, 2, lambda field: _number(field) >> 1 & 0x7FF),
        "lba": (16, 8),
        "nsid": (24, 4),
    }
    entries = [_parse(raw[at : at + 64], **layout) for at in range(0, len(raw), 64)]
    return [entry for entry in entries if entry.count]


def effects_log(raw):
    """The effects of each supported command, by opcode."""

    def supported(table):
        effects = [_number(table[at : at + 4]) for at in range(0, 1024, 4)]
        return {opcode: bits for opcode, bits in enumerate(effects) if bits & 1}

    return _parse(raw, admin=(0, 1024, supported), io=(1024, 1024, supported))


def ana_log(raw):
    log = _parse(raw, change_count=(0, 8), group_count=(8, 2))
    log.groups, at = {}, 16
    for _ in range(log.group_count):
        group = _parse(
            raw[at : at + 32], id=(0, 4), count=(4, 4), change_count=(8, 8), state=(16, 1)
        )
        end = at + 32 + 4 * group.count
        group.nsids = namespace_list(raw[at + 32 : end])
        log.groups[group.id], at = group, end
    return log


def discovery_log(raw):
    log = _parse(raw, genctr=(0, 8), numrec=(8, 8), recfmt=(16, 2))
    size = DISCOVERY_RECORD_SIZE
    log.entries = [
        _parse(
            raw[at : at + size],
            trtype=(0, 1),
            adrfam=(1, 1),
            subtype=(2, 1),
            treq=(3, 1),
            portid=(4, 2),
            cntlid=(6, 2),
            asqsz=(8, 2),
            trsvcid=(32, 32, _text),
            subnqn=(256, 256, _text),
            traddr=(512, 256, _text),
            sectype=(768, 1),
        )
        for at in range(size, min(len(raw), size * (1 + log.numrec)), size)
    ]
    return log


def reservation_report(raw):
    report = _parse(raw, gen=(0, 4), rtype=(4, 1), regctl=(5, 2), ptpls=(9, 1))
    layout = {"cntlid": (0, 2), "holds": (2, 1), "key": (8, 8), "hostid": (16, 16, bytes)}
    ends = range(128, min(len(raw), 64 * (report.regctl + 1)) + 1, 64)
    report.registrants = [_parse(raw[end - 64 : end], **layout) for end in ends]
    return report


def reservation_notice(raw):
    return _parse(raw, count=(0, 8), type=(8, 1), more=(9, 1), nsid=(12, 4))
