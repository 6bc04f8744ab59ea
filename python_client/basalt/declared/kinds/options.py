"""Options of the whole daemon. They are always there, and one that is left out keeps its value."""

from dataclasses import dataclass, field

from ..calls import Values
from ..errors import ConfigError
from ..parameter import Parameter
from ..setting import Kind
from ..spelling import DISCOVERY_NQN

FILTERS = ("transport", "address", "svcid")
# All that DH-HMAC-CHAP can use, which is what it may use at first.
ALGORITHMS = {
    "dhchap_digests": ("sha256", "sha384", "sha512"),
    "dhchap_dhgroups": ("null", "ffdhe2048", "ffdhe3072", "ffdhe4096", "ffdhe6144", "ffdhe8192"),
}


@dataclass(frozen=True, eq=False)
class Options(Kind):
    repeatable: bool = True
    # What the daemon has, where its description is silent.
    initial: Values = field(default_factory=dict)


class AuthenticationOptions(Options):
    def tidy(self, values: Values) -> None:
        for name, choices in ALGORITHMS.items():
            item = Parameter("enum", choices=choices)
            # To YAML, the name of the group null is no text.
            words = ("null" if each is None else each for each in values.pop(name, ()))
            if given := {item.convert(f"each of {name}", word) for word in words}:
                values[name] = tuple(choice for choice in choices if choice in given)


class TargetOptions(AuthenticationOptions):
    def tidy(self, values: Values) -> None:
        super().tidy(values)
        if (text := values.get("discovery_filter", "match_any")) == "match_any":
            return
        words = {word.strip() for word in text.split(",")}
        if not words <= set(FILTERS):
            raise ConfigError(
                f'discovery_filter "{text}" is neither match_any nor any of '
                f"{', '.join(FILTERS)}, joined by commas"
            )
        values["discovery_filter"] = ",".join(word for word in FILTERS if word in words)


LOG = Options("log_set_level", "log level")
PRINTING = Options("log_set_print_level", "print level")
SOCKETS = Options("sock_impl_set_options", "options of {impl_name} sockets")
NVME = AuthenticationOptions(
    "bdev_nvme_set_options",
    "NVMe options",
    disruptive=True,
    initial={
        "action_on_timeout": "abort",
        "timeout_us": 30_000_000,
        "timeout_admin_us": 60_000_000,
        "keep_alive_timeout_ms": 10_000,
        "bdev_retry_count": 3,
        "transport_ack_timeout": 0,
        "transport_tos": 0,
        "tcp_connect_timeout_ms": 0,
        "write_holdoff_ms": 1000,
        "ctrlr_loss_timeout_sec": 0,
        "reconnect_delay_sec": 0,
        "fast_io_fail_timeout_sec": 0,
        "policy": "active_passive",
        "selector": "round_robin",
        "min_io": 1,
        **ALGORITHMS,
    },
)
TARGET = TargetOptions(
    "nvmf_set_config", "target options", initial={"max_unadmitted": 4096, **ALGORITHMS}
)
DISCOVERY = Options(
    "nvmf_subsystem_allow_any_host",
    f"subsystem {DISCOVERY_NQN}",
    initial={"nqn": DISCOVERY_NQN, "allow_any_host": True},
)

KINDS = (
    LOG,
    PRINTING,
    SOCKETS,
    Options("bdev_set_options", "bdev options"),
    NVME,
    TARGET,
    Options("nvmf_set_max_subsystems", "limit on subsystems"),
    DISCOVERY,
)
