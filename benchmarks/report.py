"""Rows as a Markdown table and as a chart."""

from pathlib import Path

from .suites import Row

_COLUMNS = {
    "read_mb": "MB read",
    "peak_mb": "peak MB",
    "stall_ms": "longest stall, ms",
    "requests": "requests",
}
_BY_SUITE = {
    "load": ("read_mb", "peak_mb", "stall_ms"),
    "disks": ("read_mb",),
    "start": ("read_mb", "peak_mb"),
    "crowd": ("requests",),
    "driver": ("read_mb",),
}
_CHARTED = {
    ("clients", "2 ms mount", "import torch, learned"): "import torch, network disk",
    (
        "clients",
        "2 ms mount",
        "import cupy, first compile, learned",
    ): "CuPy's first compile, network disk",
    ("cu13", "2 ms mount", "sync, learned"): "Load the full CUDA set, network disk",
    ("cu13", "2 ms mount", "sync, first"): "The same, with nothing learned",
    ("cu13", "evicted", "sync, learned"): "Load the full CUDA set, cold local disk",
    ("cu13", "cached", "sync"): "Find everything",
}


def _number(figures: dict | None, key: str) -> str:
    if not figures or key not in figures:
        return "-"
    return f"{figures[key]:,.{0 if figures[key] >= 30 else 1}f}"


def table(rows: list[Row]) -> str:
    """One suite's rows. Pairs of figures are ours / the baseline's."""
    keys, has_floor = _BY_SUITE.get(rows[0].suite, ()), any(row.floor for row in rows)
    header = ["install", "disk", "work", "ours, ms", "baseline, ms", "ratio"]
    header += ["floor, ms"] * has_floor + [_COLUMNS[key] for key in keys]
    lines = [header, ["---"] * len(header)]
    for row in rows:
        stopped = f" (stopped: {row.ours['stopped']})" if "stopped" in row.ours else ""
        ratio = f"{row.baseline['ms'] / row.ours['ms']:.2f}x" if row.baseline else "-"
        cells = [row.install, row.disk, row.work + stopped]
        cells += [_number(row.ours, "ms"), _number(row.baseline, "ms"), ratio]
        cells += [_number(row.floor, "ms")] * has_floor
        cells += [
            f"{_number(row.ours, key)} / {_number(row.baseline, key)}".replace("- / -", "")
            for key in keys
        ]
        lines.append(cells)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def chart(rows: list[Row], path: Path) -> None:
    """One panel per headline row, each on its own linear scale."""
    by_key = {(row.install, row.disk, row.work): row for row in rows}
    panels = [(title, by_key[key]) for key, title in _CHARTED.items() if key in by_key]
    if not panels:
        return
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 0.85 * len(panels)), layout="constrained")
    for (title, row), (axes,) in zip(
        panels, figure.subplots(len(panels), squeeze=False), strict=True
    ):
        times = [row.baseline["ms"], row.ours["ms"]]
        baseline = "without it" if row.suite == "start" else "cuda-pathfinder"
        bars = axes.barh([baseline, "async_pathfinder"], times, color=["#a0a0a0", "#2a7f62"])
        labels = [f"{times[0]:,.0f} ms", f"{times[1]:,.0f} ms  ({times[0] / times[1]:.1f}x)"]
        axes.bar_label(bars, labels, padding=4, fontsize=9)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold", pad=2)
        axes.set(xticks=[], xlim=(0, 1.2 * max(times)), frame_on=False)
        axes.tick_params(length=0, labelsize=9)
    figure.savefig(path, dpi=110)
