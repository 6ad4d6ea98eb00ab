"""Where things are in the checkout."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KERNELS = ROOT / "benchmarks" / "kernels"
PEERS = ROOT / "benchmarks" / "peers"


def in_peer(name: str, script: str | Path, *arguments: str | Path) -> list[str | Path]:
    """The command that runs a script, by default one in `peers/`, with the compiler `name` importable."""
    return [ROOT / "scripts" / "peer", name, PEERS / script, *arguments]
