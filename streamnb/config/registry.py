"""The `[registry]` table."""

from urllib.parse import urlsplit

from streamnb.section import Name, Section


class RegistrySettings(Section, frozen=True):
    """`[registry]`: where the schema registry is, and how to log in to it."""

    url: Name | None = None  # or several of one cluster, with commas between
    user: Name | None = None
    password: Name | None = None
    password_file: Name | None = None
    ca_file: Name | None = None

    def __post_init__(self) -> None:
        if self.url is None:
            if self.user or self.password or self.password_file or self.ca_file:
                raise ValueError("`url` is missing")
            return
        if "@" in self.url:
            raise ValueError("`url` may not hold credentials, since it is logged: use `user` and `password`")
        urls = [urlsplit(url.strip()) for url in self.url.split(",")]
        if not all(url.scheme in ("http", "https") and url.hostname and url.port != 0 for url in urls):
            raise ValueError("`url` must be like https://registry.internal:8081")
        if self.password and self.password_file:
            raise ValueError("give `password` or `password_file`, not both")
        if bool(self.user) != bool(self.password or self.password_file):
            raise ValueError("`user` goes together with `password` or `password_file`")
        if self.ca_file and all(url.scheme == "http" for url in urls):
            raise ValueError("`ca_file` has no effect unless `url` begins with https://")

    def __repr__(self) -> str:
        return f"RegistrySettings(url={self.url!r}, ...)"  # the rest may hold secrets

    def __rich_repr__(self) -> list[tuple[str, str | None]]:
        return [("url", self.url)]
