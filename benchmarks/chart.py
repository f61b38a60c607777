"""Groups of horizontal bars, as SVG."""

from html import escape

WIDTH, ROW, GAP = 760, 18, 14
BARS_LEFT, BARS_WIDTH = 230, 440


def chart(groups: dict[str, list[tuple[str, float, str]]]) -> str:
    """Each bar is a label, a length and a caption. Each group has its own scale."""
    shapes = []
    y = GAP
    for title, bars in groups.items():
        shapes.append(f'<text x="12" y="{y + 13}" font-weight="bold">{escape(title)}</text>')
        longest = max(length for _, length, _ in bars)
        for label, length, caption in bars:
            width = BARS_WIDTH * length / longest
            colour = "#0969da" if label.startswith("aiomr") else "#afb8c1"
            shapes += [
                f'<text x="{BARS_LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(label)}</text>',
                f'<rect x="{BARS_LEFT}" y="{y + 2}" width="{width:.1f}" height="{ROW - 4}" fill="{colour}"/>',
                f'<text x="{BARS_LEFT + width + 6:.1f}" y="{y + 13}">{escape(caption)}</text>',
            ]
            y += ROW
        y += GAP
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}" '
        'font-family="sans-serif" font-size="12" fill="#1f2328">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
