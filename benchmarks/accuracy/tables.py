"""Markdown tables, printed row by row as the figures come."""


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*titles):
    print_row("Problem", *titles)
    print("|---" * (len(titles) + 1) + "|")
