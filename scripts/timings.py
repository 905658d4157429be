"""Prints a set of times on one line."""

import statistics


def report(what: str, samples: list[float]) -> None:
    median, p90 = statistics.median(samples), statistics.quantiles(samples, n=10)[-1]
    worst = max(samples)
    figures = f"median {median:.1f}, p90 {min(p90, worst):.1f}, worst {worst:.1f} ms"
    print(f"{what}: {figures} ({len(samples)} runs)")
