"""A host's association with one controller, set up in the order that Linux uses."""

from ..waiting import wait_until
from . import commands, structures
from .chap import Chap
from .commands import Cns, Feature, Log, Property
from .queue import Queue

DISCOVERY_NQN = "nqn.2014-08.org.nvmexpress.discovery"
HOST_NQN = "nqn.2026-01.org.example:host"

CC_ENABLE = 1
CC_ENTRY_SIZES = 6 << 16 | 4 << 20
CC_SHUTDOWN = 1 << 14
CSTS_READY = 1
CSTS_SHUTDOWN_MASK = 3 << 2
CSTS_SHUTDOWN_COMPLETE = 2 << 2


class Controller:
    """Connects an admin queue. Other options are Queue's, and apply to every queue."""

    def __init__(
        self,
        address,
        nqn,
        *,
        host_nqn=HOST_NQN,
        kato_ms=0,
        enable=True,
        flow_control=True,
        host_id=commands.HOST_ID,
        keys=(),
        **options,
    ):
        """`keys` are Chap's arguments, for each queue that is asked to authenticate."""
        self.host_id, self.keys = host_id, keys
        self.address, self.nqn, self.host_nqn = address, nqn, host_nqn
        self.flow_control, self.options = flow_control, options
        self.admin = Queue(address, **options)
        self.queues = []
        try:
            self.cntlid = self.admin.connect(
                nqn, host_nqn, kato_ms=kato_ms, flow_control=flow_control, host_id=host_id
            )
            self._authenticate(self.admin)
            if enable:
                self.enable()
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        for queue in [*self.queues, self.admin]:
            queue.close()

    def io_queue(self, qid=None, entries=128):
        queue = Queue(self.address, **self.options)
        self.queues.append(queue)
        queue.connect(
            self.nqn,
            self.host_nqn,
            qid=len(self.queues) if qid is None else qid,
            entries=entries,
            cntlid=self.cntlid,
            flow_control=self.flow_control,
            host_id=self.host_id,
        )
        self._authenticate(queue)
        queue.in_capsule_size = self.identity.ioccsz * 16 - 64
        return queue

    def _authenticate(self, queue):
        if self.keys and queue.must_authenticate:
            Chap(queue, *self.keys).run()

    def get_property(self, offset):
        return self.admin.run(commands.property_get(offset)).result

    def enable(self):
        self._configure(CC_ENTRY_SIZES | CC_ENABLE, CSTS_READY)
        self.identity = self.identify()

    def disable(self):
        """A controller reset."""
        self._configure(CC_ENTRY_SIZES, 0)

    def begin_shutdown(self):
        configuration = self.get_property(Property.CC) | CC_SHUTDOWN
        self.admin.run(commands.property_set(Property.CC, configuration))

    def is_shut_down(self):
        return self.get_property(Property.CSTS) & CSTS_SHUTDOWN_MASK == CSTS_SHUTDOWN_COMPLETE

    def shut_down(self):
        self.begin_shutdown()
        self._wait_until(self.is_shut_down, "the shutdown")

    def _configure(self, configuration, ready):
        self.admin.run(commands.property_set(Property.CC, configuration))
        self._wait_until(
            lambda: self.get_property(Property.CSTS) & CSTS_READY == ready,
            f"CSTS to follow CC {configuration:#x}",
        )

    def _wait_until(self, condition, what):
        wait_until(condition, what, self.admin.timeout, interval=0.002)

    def _identify(self, cns, nsid=0):
        return self.admin.run(commands.identify(cns, nsid)).data

    def identify(self):
        return structures.controller(self._identify(Cns.CONTROLLER))

    def namespace(self, nsid):
        return structures.namespace(self._identify(Cns.NAMESPACE, nsid))

    def active_namespaces(self, after=0):
        return structures.namespace_list(self._identify(Cns.ACTIVE_NAMESPACES, after))

    def descriptors(self, nsid):
        return structures.descriptors(self._identify(Cns.DESCRIPTORS, nsid))

    def log(self, page, length, **fields):
        return self.admin.run(commands.get_log(page, length, **fields)).data

    def changed_namespaces(self, **fields):
        return structures.namespace_list(self.log(Log.CHANGED_NAMESPACES, 4096, **fields))

    def ana_log_size(self):
        """What Linux reckons from Identify, and reads in one command."""
        return 16 + 32 * self.identity.nanagrpid + 4 * self.identity.mnan

    def ana_log(self, **fields):
        return structures.ana_log(self.log(Log.ANA, self.ana_log_size(), **fields))

    def discovery_log(self):
        size = structures.DISCOVERY_RECORD_SIZE
        raw = self.log(Log.DISCOVERY, size, nsid=0)
        total = size * (1 + structures.discovery_log(raw).numrec)
        while len(raw) < total:
            raw += self.log(Log.DISCOVERY, min(4096, total - len(raw)), offset=len(raw), nsid=0)
        return structures.discovery_log(raw)

    def get_feature(self, feature, **fields):
        return self.admin.run(commands.get_feature(feature, **fields)).result & 0xFFFFFFFF

    def set_feature(self, feature, value, **fields):
        return self.admin.run(commands.set_feature(feature, value, **fields)).result & 0xFFFFFFFF

    def keep_alive(self):
        self.admin.run(commands.keep_alive())

    def enable_notices(self):
        self.set_feature(Feature.ASYNC_EVENTS, self.identity.oaes)

    def request_event(self):
        """Leave an Asynchronous Event Request with the controller, and know that it arrived."""
        request = self.admin.submit(commands.async_event())
        self.keep_alive()
        return request

    def wait_for_event(self, request):
        """The event's (type, information, log page)."""
        self.admin.wait(request)
        assert request.status == commands.Status.SUCCESS, request
        return request.result & 7, request.result >> 8 & 0xFF, request.result >> 16 & 0xFF


def discover(address, **options):
    with Controller(address, DISCOVERY_NQN, **options) as controller:
        return controller.discovery_log().entries
