"""Print the manual's option tables, from the options' declarations."""

import argparse

from npgrad.cli.arguments import describe_default, list_declared_options

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--quick", action="store_true", help="has no effect; every example script accepts it"
)
parser.parse_args()

groups = {}
for name, ((_, kind, help_text), owners) in list_declared_options().items():
    row = f"| `{name}` | {describe_default(name)} | {kind.allowed} | {help_text} |"
    groups.setdefault(", ".join(owners) or "every run", []).append(row)

for owners, rows in groups.items():
    print(f"### For {owners}\n\n| Option | Default | Takes | Meaning |\n|---|---|---|---|")
    print(*rows, "", sep="\n")
