"""Cache folders, and what may befall them."""

import shutil

# So small that a few hundred records fill pages and segments.
SMALL_LIMITS = {"remembered_bytes": 80_000, "remembered_disk_bytes": 120_000}


def _flip_bits(path, step):
    data = bytearray(path.read_bytes())
    data[step // 2 :: step] = bytes(byte ^ 0x10 for byte in data[step // 2 :: step])
    with path.open("r+b") as file:
        file.write(data)


def _cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def _spoil_last_page(path):
    """Damage that no load finds, since a page is read only when a label needs it."""
    with path.open("r+b") as file:
        file.seek(max(path.stat().st_size - 20, 0))
        file.write(b"spoilt")


# The files that each kind of damage strikes, and what it does to one.
CACHE_DAMAGE = {
    "a head changed": ("*/*/head", lambda path: _flip_bits(path, 50)),
    "all deleted": ("*", lambda path: shutil.rmtree(path, ignore_errors=True)),
    "a segment changed": ("*/*/*.segment", lambda path: _flip_bits(path, 300)),
    "a segment deleted": ("*/*/*.segment", lambda path: path.unlink()),
    "a page changed": ("*/*/*.segment", _spoil_last_page),
    "a segment cut": ("*/*/*.segment", _cut),
    "a head emptied": ("*/*/head", lambda path: path.write_bytes(b"")),
    "a shard deleted": ("*/shard-*", lambda path: shutil.rmtree(path, ignore_errors=True)),
}


class Caches:
    """A `--cache` folder for each replica's name."""

    def __init__(self, folder, chance):
        self._folder, self._chance = folder, chance

    def of(self, name):
        return self._folder / f"cache-{name}"

    def damage(self, name, kind):
        """Damage one of its files at random, and say whether it had any."""
        pattern, harm = CACHE_DAMAGE[kind]
        paths = sorted(self.of(name).glob(pattern))
        if paths:
            harm(self._chance.choice(paths))
        return bool(paths)
