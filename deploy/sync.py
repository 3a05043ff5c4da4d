"""Refresh the Helm chart's copies of the rules and dashboards: `python -m deploy.sync`.

A chart can read only files inside its own folder.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COPIES = Path("deploy/helm/tokenpulse/files")


def sources(root: Path) -> dict[Path, Path]:
    """The source of each copy that the chart should have."""
    rules = {root / COPIES / name: root / "deploy/prometheus" / name for name in ("rules.yml", "alerts.yml")}
    return rules | {root / COPIES / "dashboards" / path.name: path for path in root.glob("grafana/dashboards/*.json")}


def stale(root: Path) -> list[Path]:
    """Copies that are missing, differ from their source, or no longer have one."""
    wanted = {copy: source.read_bytes() for copy, source in sources(root).items()}
    found = {copy: copy.read_bytes() for copy in (root / COPIES).rglob("*") if copy.is_file()}
    return sorted(copy for copy in wanted | found if wanted.get(copy) != found.get(copy))


def sync(root: Path) -> list[Path]:
    """Bring the stale copies up to date, and return them."""
    changed = stale(root)
    for copy in changed:
        if source := sources(root).get(copy):
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source.read_bytes())
        else:
            copy.unlink()
    return changed


if __name__ == "__main__":
    for path in sync(ROOT):
        print(path.relative_to(ROOT))
