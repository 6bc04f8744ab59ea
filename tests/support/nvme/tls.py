"""OpenSSL's TLS client with a pre-shared key, which Python's ssl module lacks before 3.13."""

import base64
import ctypes
import hmac
import select
import struct
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_long, c_size_t, c_void_p
from dataclasses import dataclass

from ..keys import HASHES

SUITES = {1: "TLS_AES_128_GCM_SHA256", 2: "TLS_AES_256_GCM_SHA384"}
TLS_1_3, WANT_READ, WANT_WRITE = 0x0304, 2, 3
OFFER = CFUNCTYPE(
    c_int, c_void_p, c_void_p, POINTER(c_char_p), POINTER(c_size_t), POINTER(c_void_p)
)

libssl = ctypes.CDLL("libssl.so.3")


def _call(name, *arguments, returns=c_int):
    function = libssl[name]
    function.restype = returns
    return function(*arguments)


def _new(name, *arguments):
    return c_void_p(_call(name, *arguments, returns=c_void_p))


def expand(name, secret, label, context, early=False):
    """HKDF-Extract and HKDF-Expand-Label. `early` is the layout of libnvme before 1.16."""
    key = hmac.new(b"", secret, name)
    texts = [f"tls13 {label}".encode(), context.encode()]
    info = struct.pack("<H" if early else ">H", key.digest_size)
    info += b"".join(text if early else bytes([len(text)]) + text for text in texts)
    return hmac.digest(key.digest(), info + b"\1", name)


@dataclass(frozen=True)
class Psk:
    identity: str
    key: bytes
    hash: int
    suites: str = ""  # As OpenSSL lists them. Left empty, the one of its hash.
    groups: str = ""


def from_retained(retained, host_nqn, nqn, version=1, hash_=0, early=False):
    own_hash = 1 if len(retained) == 32 else 2
    hash_ = hash_ or own_hash
    context = identity = f"NVMe{version}R{hash_:02} {host_nqn} {nqn}"
    if version:
        text = f"{host_nqn} {nqn} NVMe-over-Fabrics".encode()
        digest = base64.b64encode(hmac.digest(retained, text, HASHES[own_hash])).decode()
        context, identity = f"{hash_:02} {digest}", f"{identity} {digest}"
    return Psk(identity, expand(HASHES[hash_], retained, "nvme-tls-psk", context, early), hash_)


def derive(key, host_nqn, nqn, version=1, hash_=0, early=False):
    """NVMe/TCP transport 1.1, section 3.6.1.3."""
    retained = key.secret
    if key.hash:
        retained = expand(HASHES[key.hash], retained, "HostNQN", host_nqn, early)
    return from_retained(retained, host_nqn, nqn, version, hash_, early)


class HandshakeFailed(ConnectionError):
    pass


class Tls:
    """On a socket that does not block, with its send() and recv()."""

    def __init__(self, plain, psk, timeout):
        self._psk, self._identity = psk, psk.identity.encode()
        self._offer = OFFER(self._offer_key)
        context = _new("SSL_CTX_new", _new("TLS_client_method"))
        self._ssl = ssl = _new("SSL_new", context)
        _call("SSL_CTX_free", context)
        # SSL_set_mode, for partial writes from a buffer that moves; and SSL_set1_groups_list.
        _call("SSL_ctrl", ssl, 33, c_long(3), None)
        assert not psk.groups or _call("SSL_ctrl", ssl, 92, c_long(0), psk.groups.encode())
        assert _call("SSL_set_ciphersuites", ssl, (psk.suites or SUITES[psk.hash]).encode())
        _call("SSL_set_psk_use_session_callback", ssl, self._offer)
        _call("SSL_set_fd", ssl, plain.fileno())
        try:
            while not self._shake_hands():
                if not select.select([plain], [], [], timeout)[0]:
                    raise TimeoutError("the target is silent")
        except BaseException:
            self.close()
            raise
        assert _call("SSL_session_reused", ssl)
        cipher = _new("SSL_get_current_cipher", ssl)
        self.cipher = _call("SSL_CIPHER_get_name", cipher, returns=c_char_p).decode()

    def _offer_key(self, _ssl, _hash, identity, length, offered):
        session = _new("SSL_SESSION_new")
        cipher = _new("SSL_CIPHER_find", self._ssl, bytes([0x13, self._psk.hash]))
        _call("SSL_SESSION_set1_master_key", session, self._psk.key, c_size_t(len(self._psk.key)))
        _call("SSL_SESSION_set_cipher", session, cipher)
        _call("SSL_SESSION_set_protocol_version", session, TLS_1_3)
        identity[0], length[0], offered[0] = self._identity, len(self._identity), session
        return 1

    def _attempt(self, name, *arguments):
        _call("ERR_clear_error")
        result = _call(name, self._ssl, *arguments)
        if result > 0:
            return result
        if _call("SSL_get_error", self._ssl, result) in (WANT_READ, WANT_WRITE):
            raise BlockingIOError
        raise ConnectionError(f"{name} failed")

    def _shake_hands(self):
        try:
            return self._attempt("SSL_connect")
        except BlockingIOError:
            return False
        except ConnectionError:
            raise HandshakeFailed from None

    def send(self, data, _flags=0):
        data = bytes(data[: 1 << 14])
        return self._attempt("SSL_write", data, len(data))

    def recv(self, _size):
        """One record, so the socket shows when there is more."""
        buffer = ctypes.create_string_buffer(1 << 14)
        count = self._attempt("SSL_read", buffer, len(buffer))
        return buffer.raw[:count]

    def update_keys(self):
        """Both ways, from the next send on."""
        assert _call("SSL_key_update", self._ssl, 1)

    def close(self):
        _call("SSL_free", self._ssl)
        self._ssl = None
