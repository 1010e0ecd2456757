"""Run the benchmarks and print a Markdown table."""

import argparse
import importlib
import os
import platform

SUITES = ["ingest", "imports", "reports", "sdk", "gateway", "adapters", "interfaces", "cluster", "scale"]


def format_number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}" if value < 1000 else f"{float(f'{value:.3g}'):,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"some of {', '.join(SUITES)}; by default all"
    )
    parser.add_argument("--quick", action="store_true", help="small inputs, to check that everything runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Benchmark | toolgauge | Peer | Peer's value | Ratio |\n|---|---|---|---|---|")
    for suite in arguments.suites or SUITES:
        for row in importlib.import_module(f"benchmarks.{suite}").run_suite(arguments.quick):
            peer_value = row.get("peer_value")
            peer_cells = (
                [row["peer"], format_number(peer_value), format_number(row["value"] / peer_value)]
                if peer_value
                else ["", "", ""]
            )
            print(
                "|",
                " | ".join([row["name"], f"{format_number(row['value'])} {row['unit']}", *peer_cells]),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
