"""URLs of object stores: which are allowed, and their parts."""

import re
from typing import NamedTuple

# Each scheme's library. Nothing else is opened: fsspec's other protocols run commands, unpickle
# or reach any host, and a URL may be a line in somebody else's list.
SCHEMES = {
    **dict.fromkeys(("s3", "s3a"), "s3fs"),
    **dict.fromkeys(("gs", "gcs"), "gcsfs"),
    **dict.fromkeys(("az", "abfs", "abfss"), "adlfs"),
}

_URL = re.compile(r"([a-z][\w+.-]+(?:::[\w+.-]+)*)://", re.IGNORECASE)
_BUCKET = re.compile(r"[\w$][\w.-]*")
_AZURE_HOST = re.compile(r"([\w$-]+)@([a-z0-9]+)\.(?:dfs|blob)\.core\.windows\.net")
# Other queries are just parts of a name: a crawler saves `1.jpg?width=200&design=b`.
_SECRET_QUERY = re.compile(
    r"[?&](?:[\w-]*[_-])?(?:sig|pass|auth|authorization)="
    r"|[?&][\w-]*(?:signature|key|keyid|token|secret|credential|password|versionid)s?=",
    re.IGNORECASE,
)


class ListedUrl(str):
    """A URL from a store's own listing. It is a name, even if it seems to hold credentials."""

    __slots__ = ()


def as_listed(url: str) -> str:
    """A listed URL, marked as such if `locate` would otherwise refuse it."""
    return ListedUrl(url) if _SECRET_QUERY.search(url) else url


class Location(NamedTuple):
    scheme: str
    bucket: str
    key: str
    account: str | None = None  # Azure's, if the URL names it.

    @property
    def path(self) -> str:
        """The bucket and key, in the form that fsspec takes."""
        return f"{self.bucket}/{self.key}"


def is_url(name: object) -> bool:
    return isinstance(name, str) and "://" in name and _URL.match(name) is not None


def locate(url: str) -> Location:
    """A URL's parts. A refusal never repeats the URL, which may hold a secret."""
    scheme, _, rest = url.partition("://")
    if scheme.lower() not in SCHEMES:
        raise ValueError(
            f"{scheme}:// URLs are not supported, only s3://, gs:// and az://; download the files"
        )
    host, _, key = rest.partition("/")
    azure = _AZURE_HOST.fullmatch(host) if SCHEMES[scheme.lower()] == "adlfs" else None
    has_secret = not isinstance(url, ListedUrl) and _SECRET_QUERY.search(key)
    if has_secret or not (azure or _BUCKET.fullmatch(host)):
        raise ValueError(
            f"a URL must be {scheme}://BUCKET/NAME, without credentials, port or version; "
            "settings belong in the store's usual configuration"
        )
    return Location(scheme.lower(), azure[1] if azure else host, key, azure[2] if azure else None)
