"""How much the readers take in. Each limit is checked before the memory is spent."""

MAX_PIXELS = 80_000_000
MAX_FEATURES = 65_536
MAX_BYTES = 2 * 1024**3
MAX_MEMBERS = 1_000_000


def check_features(count: int, where: object, fix: str) -> None:
    if count > MAX_FEATURES:
        raise ValueError(
            f"{where}: {count:,} features a sample is over the limit of {MAX_FEATURES:,}. {fix}"
        )


def check_bytes(count: int, where: object) -> None:
    if count > MAX_BYTES:
        raise ValueError(
            f"{where}: {count:,} bytes or more of unpacked data is over the limit of "
            f"{MAX_BYTES / 1024**3:g} GiB. Use fewer or smaller samples."
        )
