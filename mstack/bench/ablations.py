"""Ablations: M-Stack fitted again on the same recordings, without one part's signals and moves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from mstack.bench.entries import Entry
from mstack.bench.sheet import Sheet
from mstack.control.confidence import PRIOR
from mstack.control.states import DRAFTED, START, State, size_at
from mstack.learn.recordings import Labelled, Recording, Rows


@dataclass(frozen=True)
class Ablation:
    """The signals and states to take out of the recordings in order to remove one part of M-Stack."""

    signals: tuple[str, ...] = ()
    # Whether to drop a node, given its name and the largest number of samples in the recording.
    drops: Callable[[str, int], bool] = lambda node, most: False
    lifts_bar: bool = False  # whether a barred draft may go out, unless a remaining verifier failed it
    shared: tuple[str, ...] = ()  # signals that are removed too, but do not show that the part is in use

    def is_used(self, sheet: Sheet) -> bool:
        """Whether the part shows in the sheet's recordings, so that there is something to remove."""
        if self.signals:
            states = (state for entry in sheet.entries for state in entry.recording.states.values())
            return any(state.signals.keys() & set(self.signals) for state in states)
        return self.rows(sheet).nodes != sheet.rows.nodes

    def rows(self, sheet: Sheet) -> Rows:
        """The sheet's labelled rows with the part removed."""
        pairs = zip(sheet.entries, sheet.rows.labelled, strict=True)
        return Rows([Labelled(self._recording(entry), row.right) for entry, row in pairs])

    def _recording(self, entry: Entry) -> Recording:
        old = entry.recording
        kept = [
            node
            for node in old.states
            if node == START or not self.drops(node, max(map(size_at, old.states)))
        ]
        costs = {node: {to: c for to, c in old.costs.get(node, {}).items() if to in kept} for node in kept}
        states = {node: self._state(entry, node) for node in kept}
        return Recording(
            {n: replace(s, mendable=s.mendable and f"{n}r" in kept) for n, s in states.items()}, costs
        )

    def _state(self, entry: Entry, node: str) -> State:
        """A node's state without the part's signals.

        The prior is a signal too, and would bring back what was taken out, so it is computed again.
        """
        state = entry.recording.states[node]
        if state.status not in DRAFTED:
            return state
        if state.signals.keys() & set(self.signals):
            signals = {
                name: value
                for name, value in state.signals.items()
                if name not in (*self.signals, *self.shared, "prior")
            }
            failing = {claim.verdict for claim in entry.drafts[node].claims} & {"contradicted", "unsupported"}
            by = "support" if entry.retrieved else "agreement"  # what gives claims their verdicts
            prior = PRIOR.of(signals, "support" in signals, bool(failing) and by in signals)
            status = "open" if self.lifts_bar and signals.get("verified", 1) >= 0.5 else state.status
            state = replace(
                state, signals=signals | ({} if prior is None else {"prior": prior}), status=status
            )
        return replace(state, lacks=tuple(name for name in state.lacks if name not in self.signals))


_GRAPH = ("agreement", "consistent_share", "semantic_entropy")

# Further samples go with the part that compares them, and revision goes with the citations that guide it.
ABLATIONS = {
    "the claim graph": Ablation(_GRAPH, lambda node, most: size_at(node) > 1, shared=("vote",)),
    "the judge": Ablation(("judge", "weakest_step"), lambda node, most: "v" in node),
    "the PRM": Ablation(("weakest_step", "tiny_prm", "tiny_prm_all")),
    "citations": Ablation(("support", "citation_coverage"), lambda node, most: "r" in node, lifts_bar=True),
    "revision": Ablation(drops=lambda node, most: "r" in node),
    "dynamic K": Ablation(drops=lambda node, most: size_at(node) < most),
    "verifiers": Ablation(
        ("verified", "checks_passed", "passing_share"), lambda node, most: size_at(node) > 1, lifts_bar=True
    ),
}
