"""Write an aloft provider plugin: subclass `Provider`, and give the class to `exports`."""

from .error import CloudError
from .export import exports
from .http import Reply, all_pages, send
from .marks import Name, name, read_name, read_tags, tags
from .provider import Provider
from .values import ListingBuilder, machine, machine_type, ssh_host

__all__ = [
    "CloudError",
    "ListingBuilder",
    "Name",
    "Provider",
    "Reply",
    "all_pages",
    "exports",
    "machine",
    "machine_type",
    "name",
    "read_name",
    "read_tags",
    "send",
    "ssh_host",
    "tags",
]
