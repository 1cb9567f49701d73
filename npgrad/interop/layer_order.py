"""Inference of the layers' order and matrix layout from their shapes and names."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from npgrad.base.errors import InputError
from npgrad.interop.parameter_names import LayerKeys, Shapes

Widths = dict[str, tuple[int, int]]  # each layer's input and output width, by name
# Layers whose relative order is known, such as ("fc1", "fc2"). Different groups may interleave.
Groups = list[tuple[str, ...]]


def infer_chain(
    layers: dict[str, LayerKeys], shapes: Shapes, order: Sequence[str] | None, matrices: str | None
) -> tuple[Widths, str]:
    """Return the layers' widths from first to last, and the layout "out_in" or "in_out".

    Raise InputError unless exactly one order and one layout fit. The order of the keys is not used,
    since it is the order of definition or alphabetical.
    """
    if matrices not in (None, "out_in", "in_out"):
        raise InputError(f"matrices must be 'out_in' or 'in_out', not {matrices!r}")
    if order is not None and sorted(order) != sorted(layers):
        raise InputError(f"order must name each of the layers {list(layers)} once, not {order!r}")
    if len({keys.is_kernel for keys in layers.values()}) > 1:
        raise InputError("weights has both weight and kernel keys; pass the weights of one policy")
    if all(keys.is_kernel for keys in layers.values()):
        matrices = matrices or "in_out"
    groups = _group_by_number(layers) if order is None else [tuple(order)]

    def find_chains(layout: str) -> list[Widths]:
        widths = compute_widths(layers, shapes, layout)
        chains = islice(_generate_chains(groups, widths, None, set()), 2) if widths else []
        return [{name: widths[name] for name in chain} for chain in chains]

    chains = find_chains(matrices or "out_in")
    if matrices is None and find_chains("in_out"):
        layouts = "both (out, in) and (in, out)" if chains else "(in, out), and not torch's layout"
        raise InputError(
            f"the matrices' shapes fit {layouts}; pass matrices='out_in' for y = Wx, as in torch, "
            "or matrices='in_out' for y = xW"
        )
    if not chains:
        raise InputError(
            f"the shapes {shapes} do not form one chain of linear layers; omit a critic's weights, "
            "and name a second head for log σ with log_std= and distribution="
        )
    if len(chains) > 1:
        raise InputError(
            f"the layers' order could be {list(chains[0])} or {list(chains[1])}; "
            "pass their names from first to last as order="
        )
    _reject_scalar_link(chains[0], groups)
    return chains[0], matrices or "out_in"


def compute_widths(layers: dict[str, LayerKeys], shapes: Shapes, layout: str) -> Widths:
    """Return the layers' widths in `layout`, or an empty dict if a bias does not fit it."""
    widths = {}
    for name, keys in layers.items():
        rows, columns = shapes[keys.matrix]
        inputs, outputs = (columns, rows) if layout == "out_in" else (rows, columns)
        if keys.bias and shapes[keys.bias] != (outputs,):
            return {}
        widths[name] = inputs, outputs
    return widths


def _group_by_number(layers: dict[str, LayerKeys]) -> Groups:
    """Group the names that differ only in their numbers, and sort each group by those numbers."""
    groups: dict[tuple[str, ...], list[tuple[list[int], str]]] = {}
    for name, keys in layers.items():
        # Keras numbers its layers "dense", "dense_1", "dense_2", and so on.
        numbered = re.sub(r"\bdense$", "dense_0", name) if keys.is_kernel else name
        parts = re.split(r"(\d+)", numbered)
        groups.setdefault(tuple(parts[::2]), []).append(([*map(int, parts[1::2])], name))
    return [tuple(name for _, name in sorted(group)) for group in groups.values()]


def _generate_chains(
    groups: Groups, widths: Widths, input_width: int | None, failed_states: set[object]
) -> Iterator[tuple[str, ...]]:
    """Yield each interleaving of `groups` in which every layer's input is the previous output.

    Whether one exists depends on the remaining widths and not on the names. `failed_states` caches
    the widths that have none, so the permutations of equal layers are not searched again.
    """
    state = input_width, *sorted(tuple(widths[name] for name in group) for group in groups if group)
    if not any(groups):
        yield ()
    elif state not in failed_states:
        has_chain = False
        for index, group in enumerate(groups):
            if group and input_width in (None, widths[group[0]][0]):
                remaining = [*groups[:index], group[1:], *groups[index + 1 :]]
                for chain in _generate_chains(
                    remaining, widths, widths[group[0]][1], failed_states
                ):
                    has_chain = True
                    yield group[0], *chain
        if not has_chain:
            failed_states.add(state)


def _reject_scalar_link(chain: Widths, groups: Groups) -> None:
    """Raise InputError if one group feeds another through a width of 1.

    A critic's single output fits the input of any policy that has one observation feature.
    """
    for name, next_name in pairwise(chain):
        if chain[name][1] == 1 and not any({name, next_name} <= set(group) for group in groups):
            raise InputError(
                f"the layer {name!r} has one output, as a critic does; pass only the policy's "
                f"weights, or pass order= if it is the input of {next_name!r}"
            )
