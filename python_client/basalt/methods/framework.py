# Generated from rpc/schema by generate.py. Do not edit.
from typing import Any

from .. import types
from ..connection import Connection


class FrameworkMethods(Connection):
    """The daemon."""

    def rpc_get_methods(
        self,
        *,
        current: bool | None = None,
        include_aliases: bool | None = None,
    ) -> list[str]:
        """List the methods that the daemon knows.

        Args:
            current: List only those that may be called now. Default: false.
            include_aliases: List old spellings too. Default: false.
        """
        result: list[str] = self._call_with("rpc_get_methods", locals())
        return result

    def spdk_get_version(self) -> types.Version:
        """Report the daemon's version."""
        result: types.Version = self._call_with("spdk_get_version", locals())
        return result

    def spdk_kill_instance(self, *, sig_name: str) -> bool:
        """Send the daemon a signal.

        Args:
            sig_name: The signal. SIGTERM finishes the I/O in flight and exits.
        """
        result: bool = self._call_with("spdk_kill_instance", locals())
        return result

    def framework_start_init(self) -> bool:
        """Finish starting a daemon that was given --wait-for-rpc."""
        result: bool = self._call_with("framework_start_init", locals())
        return result

    def framework_wait_init(self) -> bool:
        """Answer once the daemon has finished starting."""
        result: bool = self._call_with("framework_wait_init", locals())
        return result

    def framework_upgrade(
        self,
        *,
        path: str | None = None,
        timeout_sec: int | None = None,
        force: bool | None = None,
    ) -> bool:
        """Hand over to a new daemon process while hosts stay connected, and answer once that
        serves. If this fails, the old one goes on. The gateway refuses it. SPDK lacks this.

        Args:
            path: The new program, from /. The default is what now lies where the running one was
                started from.
            timeout_sec: How long it may take to get ready, while the old one still serves. Default:
                240.
            force: Go on even though a guest is attached to a vhost-scsi controller, and will lose
                its disks. Default: false.
        """
        result: bool = self._call_with("framework_upgrade", locals())
        return result

    def framework_get_subsystems(self) -> list[types.FrameworkSubsystem]:
        """List the sections of the configuration, in the order in which they load."""
        result: list[types.FrameworkSubsystem] = self._call_with(
            "framework_get_subsystems",
            locals(),
        )
        return result

    def framework_get_config(self, *, name: str, with_batches: bool | None = None) -> Any:
        """Describe one section of the configuration as the calls that would recreate it.

        Args:
            name: A section that framework_get_subsystems lists.
            with_batches: Unused: accepted for SPDK's clients, and has no effect.

        Returns:
            A list of objects, each with a `method` and its `params`.
        """
        result: Any = self._call_with("framework_get_config", locals())
        return result

    def state_get_status(self) -> types.StateStatus:
        """Report where the state is kept, and which settings are missing. SPDK lacks this."""
        result: types.StateStatus = self._call_with("state_get_status", locals())
        return result

    def state_retry(self) -> types.StateStatus:
        """Try each missing setting now, and report those that still are. SPDK lacks this."""
        result: types.StateStatus = self._call_with("state_retry", locals())
        return result

    def state_forget(self, *, name: str) -> bool:
        """Give up a missing setting, and all that need it. SPDK lacks this.

        Args:
            name: Its name in state_get_status.
        """
        result: bool = self._call_with("state_forget", locals())
        return result

    def framework_get_reactors(self) -> types.Reactors:
        """List the reactors and how busy each has been."""
        result: types.Reactors = self._call_with("framework_get_reactors", locals())
        return result

    def thread_get_stats(self) -> types.ThreadStats:
        """Report how each reactor's thread has spent its time."""
        result: types.ThreadStats = self._call_with("thread_get_stats", locals())
        return result

    def log_set_level(self, *, level: types.LogLevel) -> bool:
        """Choose which messages are logged.

        Args:
            level: The least severe level to log.
        """
        result: bool = self._call_with("log_set_level", locals())
        return result

    def log_get_level(self) -> types.LogLevel:
        """Report the least severe level that is logged."""
        result: types.LogLevel = self._call_with("log_get_level", locals())
        return result

    def log_set_print_level(self, *, level: types.LogLevel) -> bool:
        """Choose which messages are printed on standard error.

        Args:
            level: The least severe level to print.
        """
        result: bool = self._call_with("log_set_print_level", locals())
        return result

    def log_get_print_level(self) -> types.LogLevel:
        """Report the least severe level that is printed on standard error."""
        result: types.LogLevel = self._call_with("log_get_print_level", locals())
        return result

    def sock_impl_set_options(
        self,
        *,
        impl_name: types.SockImpl,
        recv_buf_size: int | None = None,
        send_buf_size: int | None = None,
        enable_quickack: bool | None = None,
        enable_zerocopy_send_server: bool | None = None,
        zerocopy_threshold: int | None = None,
        enable_recv_pipe: bool | None = None,
        enable_zerocopy_send_client: bool | None = None,
        enable_placement_id: int | None = None,
        tls_version: int | None = None,
        enable_ktls: bool | None = None,
    ) -> bool:
        """Set options for the sockets opened from now on. An option left out keeps its value.

        Args:
            impl_name: The set of options to change.
            recv_buf_size: The kernel's receive buffer, in bytes.
            send_buf_size: The kernel's send buffer, in bytes.
            enable_quickack: Acknowledge received data at once.
            enable_zerocopy_send_server: Let the network card read data from the I/O buffers.
            zerocopy_threshold: A send with fewer bytes of data is copied. 0 means 16 KiB.
            enable_recv_pipe: Kept and reported, but has no effect.
            enable_zerocopy_send_client: Kept and reported, but has no effect.
            enable_placement_id: Kept and reported, but has no effect.
            tls_version: Kept and reported, but has no effect.
            enable_ktls: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("sock_impl_set_options", locals())
        return result

    def sock_impl_get_options(self, *, impl_name: types.SockImpl) -> types.SockImplSetOptions:
        """Report one set of socket options.

        Args:
            impl_name: The set of options to report.
        """
        result: types.SockImplSetOptions = self._call_with("sock_impl_get_options", locals())
        return result

    def iobuf_set_options(
        self,
        *,
        small_pool_count: int | None = None,
        large_pool_count: int | None = None,
        small_bufsize: int | None = None,
        large_bufsize: int | None = None,
        enable_numa: bool | None = None,
    ) -> bool:
        """Accept SPDK's buffer pool sizes. Basalt's buffers grow on demand, so nothing changes.

        Args:
            small_pool_count: Unused: accepted for SPDK's clients, and has no effect.
            large_pool_count: Unused: accepted for SPDK's clients, and has no effect.
            small_bufsize: Unused: accepted for SPDK's clients, and has no effect.
            large_bufsize: Unused: accepted for SPDK's clients, and has no effect.
            enable_numa: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("iobuf_set_options", locals())
        return result
