"""Do the four bundled methods beat the tuned baseline?

    python benchmarks/methods.py [--store DIR] [--workers N] [--no-variants] [IDEA:TRACK ...]

Each study has 600 runs and study seed 0. A change is in test loss, as a share of the baseline's, so
negative is a gain. Cost is the FLOPs of training over the baseline's. [The four
methods](../reference/four-methods.md) says what the results mean.

A table of variants has 8 seeds and uncorrected 95% intervals, and its other columns are medians
over seeds. A variant takes the idea's tuned setting or, at a default strength, the baseline's, and
is not tuned afresh. Variants explain a verdict and cannot change one. A GRU's training amplifies
rounding, which moves a mean of 8 seeds on `dynamics` by about 5%.
"""

import argparse
from pathlib import Path

import methods_ablations as ablations
import torch
from common import Results, change, table
from methods_arms import SpectralGRU

import holdsup
from holdsup._protocol.verdict import cost_ratio, tally
from holdsup._text import number

# Each idea's default track comes first.
TRACKS = {
    "cramer-rao": ["dynamics"],
    "knieper": ["dynamics", "sequence", "smnist"],
    "bifurcation-margin": ["dynamics", "sequence"],
    "prepared-packet": ["tabular-raw", "tabular", "dynamics"],
}
BUDGET = 600  # runs a study: a tenth of the default, because most of these ideas cannot be stacked
HELPERS = [Path(__file__).resolve().with_name(f"methods_{x}.py") for x in ("ablations", "arms")]


def study(idea, track, options, protocol="fair"):
    report = holdsup.run(
        idea,
        track=track,
        protocol=protocol,
        budget=BUDGET,
        store=options.store,
        workers=options.workers,
        progress=False,
    )
    name = getattr(idea, "__name__", idea)
    (options.store / f"{name}.{track}.{protocol}.json").write_text(
        report.model_dump_json(), "utf-8"
    )
    return report


def show(idea, report):
    """Print the details of a study that the published tables leave out."""
    design = report.design
    print(f"\n## {idea} on {design.track}, {design.protocol}: {report.verdict}\n")
    print(f"Mechanism {report.mechanism}; {cost_ratio(report.arms):.2f}× the counted FLOPs.\n")
    print("| Against | Its loss | The idea's | Change (interval) | p | Pairs | Effect |")
    print("| - " * 7 + "|")
    for c in report.comparisons:
        means = f"{number(c.baseline_mean)} | {number(c.idea_mean)}"
        evidence = f"{change(c)} | {number(c.p_value, 2)} | {c.n_idea}"
        print(f"| {c.baseline} | {means} | {evidence} | {c.effect} |")
    print()
    for arm in report.arms:
        print(f"- {arm.name}: {arm.knobs}, in {arm.tuning and arm.tuning.trials} trials")
    for name, (passed, measured) in tally(report.signature).items():
        observed = [
            c.observed for c in report.signature if c.name == name and c.observed is not None
        ]
        median = ablations.summary(observed or [float("nan")])
        print(f"- {name}: median {median}; passed on {passed} of {measured} seeds")
    for warning in report.warnings:
        print(f"- Warning: {warning.message}")
    print(end="", flush=True)


def verdict_row(idea, track, options):
    show(idea, classic := study(idea, track, options, "classic"))
    show(idea, fair := study(idea, track, options))
    changes = change(classic.comparisons[0]), change(fair.comparisons[0])
    cost, mechanism = f"{cost_ratio(fair.arms):.1f}×", fair.mechanism.replace("_", " ")
    return f"`{idea}`, `{track}`", *changes, cost, mechanism, f"`{fair.verdict}`"


def variants_table(idea, track, options):
    reports = [study(idea, track, options)]  # its trials are already in the store
    if idea == "knieper":
        reports.append(study(SpectralGRU, track, options))
        show("spectral normalisation", reports[-1])
    return getattr(ablations, f"of_{idea.replace('-', '_')}")(track, *reports)


def main():
    every = [f"{idea}:{track}" for idea, tracks in TRACKS.items() for track in tracks]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=every, metavar="IDEA:TRACK")
    parser.add_argument("--store", type=Path, default=Path(".holdsup"))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--no-variants", action="store_true", help="run the studies alone")
    options = parser.parse_args()
    if unknown := set(options.studies) - set(every):
        parser.error(f"no study {', '.join(unknown)}; choose from {', '.join(every)}")
    torch.set_num_threads(1)
    results, rows = Results(__file__, uses=HELPERS), []
    for name in options.studies:
        idea, track = name.split(":")
        rows.append(results.once(name, verdict_row, idea, track, options))
        if not options.no_variants:
            variants = results.once(f"variants of {name}", variants_table, idea, track, options)
            results.publish(f"Variants of `{idea}` on `{track}`", variants, arguments=name)
    header = (
        "Idea, track",
        "Classic protocol",
        "Fair protocol",
        "Cost",
        "Mechanism (fair)",
        "Verdict",
    )
    results.publish("Verdicts", table(header, rows), is_full=set(options.studies) == set(every))


if __name__ == "__main__":
    main()
