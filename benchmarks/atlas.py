"""Does a verdict on `text` predict a large run's?

    python benchmarks/atlas.py all    # or development, or held-out
    python benchmarks/atlas.py development --only muon,kron --track my_text.py

Each idea of [the atlas](../reference/atlas.md) gets one study against tuned AdamW, at the default
budget and study seed. A change is in the test loss at equal steps, so negative is a gain. A clear
answer is one where large runs found a change of over 0.5%, or a loss of unstated size. Its sign is
that of the estimate, whatever the verdict. The command also draws the plots, and leaves a catalogue
of the studies in the store.

The atlas was split in two before any study. The track was designed on the development half alone,
though `soap` and `cautious` had been run once on its first version. Run the held-out half only on a
track that will not be changed again.

In reading the results:

- The track predicts the order of the optimizers, and not the size of their gains, which are several
  times larger here. So an optimizer that does next to nothing at scale can clear the margin.
- The effects of layers are smaller here. That of `rotary` cannot be told from none: a window
  of 8 bytes is probably too short to judge an idea about positions.
"""

import argparse
import math
from pathlib import Path

from atlas_answers import ANSWERS, CHANGES, OPTIMIZERS
from common import UNMEASURED, Results, change, table
from scipy.stats import spearmanr

import holdsup
from holdsup._render.cards import axes
from holdsup._render.cards.paper import sheet
from holdsup._render.cards.svg import Canvas, Figure

HALVES = {
    "development": ["development"],
    "held-out": ["held out"],
    "all": ["development", "held out"],
}
PLOTS = {"Optimizers": OPTIMIZERS, "Layers": CHANGES}
AGREEING = {
    "helps": ["helps", "helps_at_a_cost"],
    "nothing": ["no_gain"],
    "hurts": ["hurts"],
}
# Where a name stands, in pixels from its dot, if it would overlap something on the right.
OFFSETS = {"muon": (-7, 4), "soap": (-14, 4), "scion": (7, -1), "kron": (7, 10), "mars": (-7, 8)}
OFFSETS |= {"nadamw": (-1, 17), "cautious": (7, 8), "sophia": (-7, 4), "lion": (7, 13)}
OFFSETS |= {"rotary": (-7, -7), "gelu": (7, 10)}


def study(name, options):
    report = holdsup.run(name, progress=False, **options)
    c = report.comparisons[0]
    ends = [100 * x / c.baseline_mean for x in (c.delta, *(c.interval or ()))] if c.delta else []
    return {"verdict": report.verdict, "shown": change(c), "change": ends, "runs": report.runs}


def has_the_right_sign(answer, found):
    return bool(found["change"]) and (found["change"][0] < 0) == (answer.sign == "helps")


def agreement(label, found):
    """A row on how well the studies in `found`, by their answer, agree with large runs."""
    # An optimizer with no estimate has diverged, and comes last.
    ranked = [(x.change, [*found[x]["change"], math.inf][0]) for x in OPTIMIZERS if x in found]
    correlation = spearmanr(*zip((0, 0), *ranked, strict=True)).statistic
    clear = [x for x in found if x.sign != "nothing"]
    right = sum(has_the_right_sign(x, found[x]) for x in clear)
    wronged = [x.name for x in found if (x.sign, found[x]["verdict"]) == ("helps", "hurts")]
    return [
        label,
        f"{correlation:.2f}, over {len(ranked) + 1}",
        f"{right} of {len(clear)}",
        ", ".join(wronged) or "none",
    ]


def tables(found):
    halves = {
        f"The {half.replace(' ', '-')} half": own
        for half in HALVES["all"]
        if (own := {x: result for x, result in found.items() if x.half == half})
    }
    header = ["Ideas", "Spearman's correlation of the optimizers and AdamW"]
    header += ["Clear answers with the right sign", "Helps at scale, but called `hurts`"]
    yield table(header, [agreement(*each) for each in ({"All": found} | halves).items()])
    others = [x for x, own in found.items() if own["verdict"] not in AGREEING[x.sign]]
    unsettled = [x for x in others if found[x]["verdict"] == "inconclusive"]
    differing = [x for x in others if x not in unsettled]
    for label, answers in ("Verdicts that disagree", differing), ("Left unsettled", unsettled):
        yield f"{label}: {', '.join(f'`{x.name}`' for x in answers) or 'none'}."
    rows = [
        [
            f"`{x.name}`",
            x.half,
            x.sign + ("" if x.change is None else f", {x.change:+.2f}%".replace("-", "−")),
            f"`{own['verdict']}`",
            own["shown"],
            own["runs"],
        ]
        for x, own in found.items()
    ]
    header = "Idea", "Half", "Large runs", "Verdict on `text`", "Change (interval)", "Runs"
    yield table(header, rows)


def plot(title, points):
    """`points` has each answer's change on the track, and then its interval if there is one."""
    large = [0, *(x.change for x in points)]
    room = 0.25 * (max(large) - min(large))  # for the names
    across = axes.linear([min(large) - room, max(large) + room], "%", across=True)
    down = axes.linear([0, *(end for ends in points.values() for end in ends)], "%")
    canvas = Canvas(across, down, 260)
    canvas.line((0, down.low), (0, down.high), "zero")
    canvas.line((across.low, 0), (across.high, 0), "zero")
    for answer, (estimate, *ends) in points.items():
        if ends:
            canvas.line((answer.change, ends[0]), (answer.change, ends[1]), "curve idea")
        canvas.dot((answer.change, estimate), "idea")
        dx, dy = OFFSETS.get(answer.name, (7, 4))
        canvas.text(
            (answer.change, estimate), answer.name, "name end" if dx < 0 else "name", dx, dy
        )
    heading = f"{title}: change in loss in holdsup's small GPT"
    panel = canvas.finish(heading, "", "change in loss in large published runs")
    return sheet([Figure("atlas", "", "", [panel])])


def draw(found, folder):
    """Write each plot that has a point, and yield the Markdown that shows it."""
    for title, answers in PLOTS.items():
        points = {x: found[x]["change"] for x in answers if x in found and x.change is not None}
        if points := {x: ends for x, ends in points.items() if ends}:
            name = f"atlas-{title.lower()}.svg"
            (folder / name).write_text(plot(title, points), encoding="utf-8")
            yield f"![{title}: the change in loss on text, against that in large runs]({name})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half", choices=HALVES)
    parser.add_argument("--only", help="some names of that half, with commas")
    parser.add_argument("--track", default="text")
    parser.add_argument("--budget", type=int, help="for each study (default: the track's)")
    parser.add_argument("--store", type=Path, default=Path(".holdsup/atlas"))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    answers = {x.name: x for x in ANSWERS if x.half in HALVES[options.half]}
    names = options.only.split(",") if options.only else list(answers)
    if unknown := set(names) - set(answers):
        parser.error(f"no idea {', '.join(unknown)}; choose from {', '.join(answers)}")
    uses = [
        Path(__file__).with_name("atlas_answers.py"),
        *filter(Path.is_file, [Path(options.track)]),
    ]
    results = Results(__file__, uses=uses, ignoring=UNMEASURED)
    given = {name: getattr(options, name) for name in ("track", "budget", "store", "workers")}
    where = f"{options.track} in {options.budget}"
    found = {answers[x]: results.once(f"{x} on {where}", study, x, given) for x in names}

    is_full = len(found) == len(ANSWERS) and where == "text in None"
    pictures = " ".join(draw(found, results.page.parent if is_full else options.store))
    results.publish(
        "The atlas on `text`", pictures, *tables(found), arguments="all", is_full=is_full
    )
    print(f"The catalogue: {holdsup.site(options.store / 'site', store=options.store)}")


if __name__ == "__main__":
    main()
