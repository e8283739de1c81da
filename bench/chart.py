"""Draws each workload's speed as a dot, in a strip for its group."""

import math
from html import escape

Speeds = dict[str, dict[int, list[float]]]

LEFT, WIDTH, TOP, STRIP = 110, 600, 50, 40
TICKS = [0.5, 0.7, 1, 1.4, 2, 2.8, 4]
COLOURS = ["#0072b2", "#d55e00"]


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#222") -> str:
    return (
        f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'
    )


def upright(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.0f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def draw(speeds: Speeds, targets: dict[str, float]) -> str:
    every = [x for group in speeds.values() for each in group.values() for x in each] + TICKS
    low, high = min(every), TICKS[-1]

    def place(speed: float) -> float:
        return LEFT + WIDTH * math.log(min(speed, high) / low) / math.log(high / low)

    bottom = TOP + STRIP * len(speeds)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {LEFT + WIDTH + 20} {bottom + 30}" '
        'font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 18, "assay's speed over the fastest rival's. A bar marks the target.", "start"),
    ]
    for tick in TICKS:
        parts.append(upright(place(tick), TOP, bottom, "#666" if tick == 1 else "#ddd"))
        parts.append(text(place(tick), bottom + 18, f"{'≥ ' * (tick == high)}{tick}×"))
    for number, (group, by_threads) in enumerate(speeds.items()):
        top = TOP + number * STRIP
        parts.append(text(LEFT - 14, top + 24, group, "end"))
        parts.append(upright(place(targets[group]), top + 5, top + STRIP - 5, "#222", 3))
        for line, (threads, each) in enumerate(by_threads.items()):
            colour = COLOURS[line % len(COLOURS)]
            if number == 0:
                label = f"● {threads} thread{'s' * (threads > 1)}"
                parts.append(text(LEFT + 110 * line, 38, label, "start", colour))
            parts += [
                f'<circle cx="{place(speed):.0f}" cy="{top + 14 + 12 * line}" r="4" '
                f'fill="{colour}" opacity="0.7"/>'
                for speed in each
            ]
    return "\n".join([*parts, "</svg>\n"])
