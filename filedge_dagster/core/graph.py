"""Directed graphs as lists of edges: breaking cycles and spreading tags, without recursion."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Generic, TypeVar

N = TypeVar("N", bound=Hashable)
E = TypeVar("E")

SEARCH_STEPS = 1_000_000


def break_cycles(
    edges: Sequence[E], ends: Callable[[E], tuple[N, N]], priority: Callable[[E], int]
) -> tuple[list[E], list[E]]:
    """Splits edges into those kept, which have no cycle, and those dropped. Both keep their order.

    A cycle loses its edge of lowest priority and, among equals, the last. An edge on no cycle is always kept.
    To stay near linear time, a graph that needs over `SEARCH_STEPS` may lose more edges than it must.
    """
    pairs = [ends(edge) for edge in edges]
    levels = defaultdict(list)
    for index in _on_cycles(pairs):
        levels[priority(edges[index])].append(index)
    acyclic: _Acyclic[N] = _Acyclic()
    dropped: set[int] = set()
    for level in sorted(levels, reverse=True):
        indexes = levels[level]
        dropped.update(indexes[place] for place in acyclic.extend([pairs[index] for index in indexes]))
    kept = [edge for index, edge in enumerate(edges) if index not in dropped]
    return kept, [edges[index] for index in sorted(dropped)]


def spread_tags(edges: Iterable[tuple[N, N]], tags: Mapping[N, Iterable[str]]) -> dict[N, frozenset[str]]:
    """Each node's own tags with those of all nodes upstream. Cycles are fine; untagged nodes are left out."""
    spread = {node: own for node, names in tags.items() if (own := frozenset(names))}
    if not spread:
        return spread
    pairs = list(edges)
    children = _children(pairs)
    for members in _components(pairs):
        held: frozenset[str] = frozenset()
        for node in members:
            held = _union(held, spread.get(node, held))
        for node in members if held else ():
            spread[node] = held
            for child in children.get(node, ()):
                spread[child] = _union(held, spread.get(child, held))
    return spread


def _union(first: frozenset[str], second: frozenset[str]) -> frozenset[str]:
    """Returns the union, reusing one of the sets where possible so that a long chain holds one copy."""
    if first is second or second <= first:
        return first
    return second if first <= second else first | second


class _Acyclic(Generic[N]):
    """A graph that accepts only the edges that close no cycle."""

    def __init__(self) -> None:
        self._pairs: list[tuple[N, N]] = []
        self._children: defaultdict[N, list[N]] = defaultdict(list)
        self._steps_left = SEARCH_STEPS

    def extend(self, pairs: Sequence[tuple[N, N]]) -> list[int]:
        """Adds the edges that close no cycle, and returns the indexes of the others."""
        together = [*pairs, *self._pairs]
        doubtful = [place for place in _on_cycles(together) if place < len(pairs)]
        for place in set(range(len(pairs))).difference(doubtful):
            self._add(*pairs[place])
        refused = []
        order: dict[N, int] = {}
        for place in doubtful:
            source, target = pairs[place]
            if self._steps_left <= 0 and not order:
                order = self._order(together)
            if order[source] >= order[target] if order else self._reaches(target, source):
                refused.append(place)
            else:
                self._add(source, target)
        return refused

    def _add(self, source: N, target: N) -> None:
        self._pairs.append((source, target))
        self._children[source].append(target)

    def _reaches(self, start: N, goal: N) -> bool:
        seen, waiting = {start}, [start]
        while waiting and goal not in seen:
            children = self._children.get(waiting.pop(), ())
            self._steps_left -= len(children)
            for child in children:
                if child not in seen:
                    seen.add(child)
                    waiting.append(child)
        return goal in seen

    def _order(self, wanted: Sequence[tuple[N, N]]) -> dict[N, int]:
        """Returns a topological order of the edges so far, which most of the `wanted` edges follow too."""
        nodes = _upstream_first(_children(wanted))
        rank = {node: place for place, node in enumerate(nodes)}
        parents = dict.fromkeys(nodes, 0)
        for _, target in self._pairs:
            parents[target] += 1
        ready = [rank[node] for node in nodes if not parents[node]]
        order: dict[N, int] = {}
        while ready:
            node = nodes[heapq.heappop(ready)]
            order[node] = len(order)
            for child in self._children.get(node, ()):
                parents[child] -= 1
                if not parents[child]:
                    heapq.heappush(ready, rank[child])
        return order


def _children(pairs: Iterable[tuple[N, N]]) -> dict[N, list[N]]:
    children = defaultdict(list)
    for source, target in pairs:
        children[source].append(target)
    return children


def _upstream_first(children: Mapping[N, list[N]]) -> list[N]:
    """Returns all nodes in reverse post-order. Only an edge that closes a cycle points backwards in it."""
    seen: set[N] = set()
    finished = []
    for root in children:
        if root in seen:
            continue
        seen.add(root)
        path = [(root, iter(children[root]))]
        while path:
            for child in path[-1][1]:
                if child not in seen:
                    seen.add(child)
                    path.append((child, iter(children.get(child, ()))))
                    break
            else:
                finished.append(path.pop()[0])
    return finished[::-1]


def _components(pairs: Sequence[tuple[N, N]]) -> list[list[N]]:
    """The strongly connected components, upstream first (Kosaraju)."""
    parents = _children((target, source) for source, target in pairs)
    seen: set[N] = set()
    components = []
    for root in _upstream_first(_children(pairs)):
        if root in seen:
            continue
        seen.add(root)
        members = [root]
        for node in members:
            for parent in parents.get(node, ()):
                if parent not in seen:
                    seen.add(parent)
                    members.append(parent)
        components.append(members)
    return components


def _on_cycles(pairs: Sequence[tuple[N, N]]) -> list[int]:
    """Returns the indexes of the edges that lie on a cycle."""
    component = {node: number for number, members in enumerate(_components(pairs)) for node in members}
    return [place for place, (source, target) in enumerate(pairs) if component[source] == component[target]]
