"""A small canvas for inline SVG.

Across, positions are percentages; down, they are pixels. So a plot fills any width while its text
and marks keep their size. Marks carry only class names, and the style sheet colours them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

from holdsup._render.cards.axes import Axis

Point = tuple[float, float]

_BELOW = 42  # pixels for the horizontal axis' labels and title


@dataclass(frozen=True)
class Panel:
    title: str
    svg: Markup


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    caption: str
    panels: Sequence[Panel]
    legend: Sequence[tuple[str, str]] = ()
    """The kind of mark, and what it stands for."""


class Canvas:
    """Takes the data's own coordinates. What lies off the scale is drawn at its edge."""

    def __init__(self, x: Axis, y: Axis, height: int = 180) -> None:
        self.x, self.y, self.height = x, y, height
        self._marks: list[str] = []
        for value, label in y.ticks:
            self.line((x.low, value), (x.high, value), "grid")
            self.text((x.low, value), label, "tick end", dx=-7, dy=4)
        self.line((x.low, y.low), (x.high, y.low), "axis")
        for value, label in x.ticks:
            across = self._across(value)
            self._add("line", "axis", x1=across, x2=across, y1=height, y2=height + 4)
            self.text((value, y.low), label, "tick middle", dy=17)

    def line(self, start: Point, end: Point, kind: str) -> None:
        (x1, y1), (x2, y2) = self._place(start), self._place(end)
        self._add("line", kind, x1=x1, y1=y1, x2=x2, y2=y2)

    def dot(self, point: Point, kind: str, radius: float = 3.5, tip: str = "") -> None:
        x, y = self._place(point)
        title = Markup("<title>{}</title>").format(tip) if tip else ""
        self._add("circle", kind, title, cx=x, cy=y, r=radius)

    def text(self, point: Point, text: str, kind: str, dx: int = 0, dy: int = 0) -> None:
        x, y = self._place(point)
        self._add("text", kind, text, x=x, y=y + dy, dx=dx)

    def path(self, points: Sequence[Point], kind: str) -> None:
        """A line or, if its class fills it, an area. It is cut off where it leaves the scale."""
        shares = ((self.x.share(x), 1 - self.y.share(y)) for x, y in points)
        pairs = (f"{1000 * _near(x):.0f},{1000 * _near(y):.0f}" for x, y in shares)
        # A polyline cannot take percentages, so it lies in a frame that is stretched to fit.
        self._marks.append(
            f'<svg viewBox="0 0 1000 1000" preserveAspectRatio="none" height="{self.height}">'
            f'<polyline class="{kind}" points="{" ".join(pairs)}"/></svg>'
        )

    def finish(self, title: str, description: str, x_title: str = "") -> Panel:
        self._add("text", "label middle", x_title, x="50%", y=self.height + _BELOW - 6)
        widest = max((len(label) for _, label in self.y.ticks), default=0)
        gutter = sum(widest > characters for characters in (0, 5, 8))
        svg = Markup(
            f'<svg class="plot gutter-{gutter}" height="{self.height + _BELOW}" role="img" '
            f'aria-label="{escape(description)}">{"".join(self._marks)}</svg>'
        )
        return Panel(title + ", log scale" * self.y.log, svg)

    def _across(self, x: float) -> str:
        return f"{100 * min(1.0, max(0.0, self.x.share(x))):.1f}%"

    def _place(self, point: Point) -> tuple[str, float]:
        down = 1 - min(1.0, max(0.0, self.y.share(point[1])))
        return self._across(point[0]), round(down * self.height, 1)

    def _add(self, tag: str, kind: str, content: str = "", **numbers: str | float) -> None:
        attributes = "".join(f' {name}="{value}"' for name, value in numbers.items() if value)
        ending = f">{escape(content)}</{tag}>" if content else "/>"
        self._marks.append(f'<{tag} class="{kind}"{attributes}{ending}')


def spaced_ranks(count: int, most: int) -> list[int]:
    """Up to `most` evenly spaced indices into `count` things, the first and last among them."""
    if count <= most:
        return list(range(count))
    return [round(k * (count - 1) / (most - 1)) for k in range(most)]


def first_of(most: int, count: int, things: str) -> str:
    """The end of a caption, if a figure has room for only `most`."""
    return f" These are the first {most} of {count:,} {things}." if count > most else ""


def _near(share: float) -> float:
    return min(20.0, max(-20.0, share))
