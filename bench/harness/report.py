"""Sets Kiln against its best peer, its target and the hardware, as a table or as JSON."""

import json
from dataclasses import asdict, dataclass

from harness.cases import Case
from harness.catalog import Limit
from harness.ceilings import Ceiling, find_ceilings, limit_of
from harness.contenders import Contest
from harness.results import COMPILED, EAGER, GRAPH_SUFFIX, KILN, Measurement, fastest
from harness.sweep import summarize

# A smaller difference than this between two timings is noise.
NOISE = 1.05


@dataclass(frozen=True)
class Row:
    workload: str
    sizes: str
    size_class: str
    kiln: Measurement
    peers: list[Measurement]
    best_peer: Measurement | None
    # The best peer's time over Kiln's.
    ratio: float | None
    target: float | None
    meets_target: bool | None
    # The least time that the ceiling allows, over Kiln's.
    share_of_limit: float | None


def make_row(
    case: Case, contest: Contest, measurements: list[Measurement], ceilings: dict[Limit, Ceiling]
) -> Row:
    own = [each for each in measurements if each.spec == case.spec]
    kiln = next(each for each in own if each.contender == KILN)
    peers = [each for each in own if each.contender != KILN]
    best = fastest(peers)
    target = case.target(contest.device)
    limit = limit_of(case, contest.device)

    ratio = share = None
    if not kiln.failure and best:
        ratio = best.seconds / kiln.seconds
    if not kiln.failure and limit and limit in ceilings:
        share = case.work / ceilings[limit].per_second / kiln.seconds
    meets_target = ratio >= target if ratio and target else None
    names = case.workload.name, case.sizes_text, case.size_class
    return Row(*names, kiln, peers, best, ratio, target, meets_target, share)


def slow_compilations(row: Row) -> list[str]:
    """A compiler that loses to eager may be set up badly, which would flatter Kiln."""
    seconds = {peer.contender: peer.seconds for peer in row.peers if not peer.failure}
    return [
        f"{row.kiln.spec}: {COMPILED + suffix} is slower than {EAGER + suffix}"
        for suffix in ("", GRAPH_SUFFIX)
        if seconds.get(COMPILED + suffix, 0) > NOISE * seconds.get(EAGER + suffix, float("inf"))
    ]


def microseconds(measurement: Measurement | None) -> str:
    if measurement is None:
        return "-"
    return "FAILED" if measurement.failure else f"{measurement.seconds * 1e6:.1f}"


def cells(row: Row) -> dict[str, str]:
    verdict = {True: " met", False: " MISSED", None: ""}[row.meets_target]
    return {
        "Workload": row.workload + ("" if row.size_class == "stated" else f" ({row.size_class})"),
        "Sizes": row.sizes,
        "Kiln, us": microseconds(row.kiln),
        "Eager, us": microseconds(next((p for p in row.peers if p.contender == EAGER), None)),
        "Best peer, us": microseconds(row.best_peer),
        "Best peer": row.best_peer.contender if row.best_peer else "-",
        "Ratio": f"{row.ratio:.2f}x" if row.ratio else "-",
        "Target": f"{row.target:g}x{verdict}" if row.target else "-",
        "Of limit": f"{row.share_of_limit:.0%}" if row.share_of_limit else "-",
    }


def markdown_table(rows: list[dict[str, str]]) -> list[str]:
    words = ("Workload", "Sizes", "Best peer", "Target")
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}

    def line(row: dict[str, str]) -> str:
        padded = (
            text.ljust(widths[title]) if title in words else text.rjust(widths[title])
            for title, text in row.items()
        )
        return f"| {' | '.join(padded)} |"

    rule = {t: "-" * (width - 1) + ("-" if t in words else ":") for t, width in widths.items()}
    return [line(row) for row in ({title: title for title in widths}, rule, *rows)]


def describe_ceiling(limit: Limit, ceiling: Ceiling) -> str:
    unit = "GB/s" if limit.is_memory else "GFLOP/s"
    return f"{limit.value} {ceiling.per_second / 1e9:.0f} {unit} ({ceiling.contender})"


class Report:
    def __init__(self, contest: Contest, measurements: list[Measurement], is_sweep: bool) -> None:
        self._contest = contest
        self._ceilings = find_ceilings(contest.probes, measurements)
        self._rows = [make_row(c, contest, measurements, self._ceilings) for c in contest.cases]
        ratios = [(case, row.ratio) for case, row in zip(contest.cases, self._rows, strict=True)]
        self._sweep = summarize(ratios, contest.device) if is_sweep else None
        self._notes = [note for row in self._rows for note in slow_compilations(row)] + [
            f"{each.spec}: {each.contender} failed: {each.failure}"
            for each in measurements
            if each.failure
        ]

    def as_json(self) -> str:
        document = {
            "device": asdict(self._contest.device),
            "seed": self._contest.seed,
            "ceilings": {limit.value: asdict(each) for limit, each in self._ceilings.items()},
            "rows": [asdict(row) for row in self._rows],
            "sweep": asdict(self._sweep) if self._sweep else None,
            "notes": self._notes,
        }
        return json.dumps(document, indent=2)

    def as_text(self) -> str:
        device = self._contest.device
        lines = [f"{device.id}: {device.name} ({device.driver}); seed {self._contest.seed}"]
        if self._ceilings:
            limits = (describe_ceiling(*entry) for entry in self._ceilings.items())
            lines.append(f"Limits: {', '.join(limits)}")
        lines += ["", *markdown_table([cells(row) for row in self._rows]), "", *self._notes]
        if self._sweep:
            lines += self._sweep.lines()
        return "\n".join(lines).rstrip()
