"""Cards for the fake NVML, whose source says what the files mean."""

import time
from pathlib import Path

GIB = 1 << 30


class Gpus:
    """Workers with `env` find the cards."""

    def __init__(self, directory: Path, program: Path, count: int = 2) -> None:
        self.dir = directory
        directory.mkdir(parents=True, exist_ok=True)
        driver = program.resolve().parents[1] / "tests/fake_driver"
        assert (driver / "libnvidia-ml.so.1").exists(), "build the target nvidia-ml"
        self.env = {"FAKE_GPUS": str(directory), "LD_LIBRARY_PATH": str(driver)}
        self.uuids = [self.add(str(index), f"GPU-{index}{index}aa-bb") for index in range(count)]

    def add(self, path: str, uuid: str, size: int = 24 * GIB) -> str:
        (self.dir / path).mkdir(parents=True)
        (self.dir / path / "uuid").write_text(uuid)
        (self.dir / path / "total").write_text(str(size))
        return uuid

    def allocation(self, gibibytes: int, card: int = 0, pid: str = "$$") -> str:
        """A line of shell, after which that process uses so much until it ends."""
        return f"echo {gibibytes * GIB} >{self.dir}/{card}/{pid}"

    def fail(self, card: int, code: int) -> None:
        (self.dir / str(card) / "error").write_text(str(code))


def zone_where(clock: str, seconds: float) -> dict[str, str]:
    """A TZ in which it will be `clock`, such as 23:00, after so many seconds."""
    hour, minute = map(int, clock.split(":"))
    behind = round(time.time() + seconds - hour * 3600 - minute * 60) % 86400
    return {"TZ": f"LAB+{behind // 3600}:{behind // 60 % 60}:{behind % 60}"}
