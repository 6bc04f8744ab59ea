"""A vhost-user front end and its guest's drivers, which can also break every rule."""

from support.vhost.block import BlockGuest
from support.vhost.front_end import Closed, FrontEnd, Message
from support.vhost.ring import Piece
from support.vhost.scsi import ScsiGuest

__all__ = ["BlockGuest", "Closed", "FrontEnd", "Message", "Piece", "ScsiGuest"]
