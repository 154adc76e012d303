"""What the benchmarks share."""

from scipy.stats import binomtest


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def share(count, total):
    """As "3/120 (0.5-7.1%)", with the exact 95% binomial interval."""
    low, high = binomtest(count, total).proportion_ci()
    return f"{count}/{total} ({100 * low:.1f}–{100 * high:.1f}%)"
