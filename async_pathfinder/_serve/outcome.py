"""How well one target is served at one major, and the words for what it lacks."""

from __future__ import annotations

import os

from .._choose import messages
from .._choose.remedies import remedy
from .._errors import NotFoundError
from .._flaws import OTHER_ABI, OTHER_CUDA, is_kind
from .._model import Missing
from .needs import HELD, INDIRECT, LINKED, OPTIONAL, Demand, Need, User

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._choose import Trail
    from .._choose.resolver import Resolver
    from .._disk.copies import Copy


class Service:
    """One target at one major. `trails` has the search for each of its needs."""

    def __init__(self, demand: Demand, resolver: Resolver, trails: dict[Need, Trail]) -> None:
        self.demand = demand
        self.name = demand.target.name
        self.resolver = resolver
        self.major = resolver.major_so_far
        self.trails = trails
        #: A missing driver is no obstacle: images are built, and checked, without one.
        self.lacking = [n for n, trail in trails.items() if not trail.winner and not n.is_driver]
        wanted = [need for need in trails if not need.is_driver]
        users = dict.fromkeys(user for need in wanted for user in need.users)
        self.served = [user for user in users if self._serves(user, wanted)]
        self.is_served = bool(self.served) if users else self._has_any(wanted)
        # An extra that was never installed is no loss, unless nothing else tells what it needs.
        has_only_extras = not users and (demand.target.is_firm or not self.is_served)
        #: What is worth telling of `lacking`.
        self.wanting = [n for n in self.lacking if n.evidence != OPTIONAL or has_only_extras]

    def _serves(self, user: User, wanted: list[Need]) -> bool:
        if linked := [n for n in wanted if n.evidence == LINKED and n.rows[0] in user.linked]:
            for need in linked:
                linked += [link for link in need.links if link not in linked]
            return not any(need in self.lacking for need in linked)
        return self._has_any([need for need in wanted if user in need.users])

    def _has_any(self, needs: list[Need]) -> bool:
        """Nothing tells which of them are vital. But none works without the toolkit's."""
        needs = [need for need in needs if need.rows[0].package.in_toolkit] or needs
        return not needs or any(need not in self.lacking for need in needs)

    def other_copy(self, needs: list[Need]) -> Copy | None:
        """A copy of one of `needs` that is there, in another major or ABI."""
        met = (pair for need in needs for pair in self.trails[need].copies)
        return next((copy for copy, why in met if is_kind(why, OTHER_ABI, OTHER_CUDA)), None)

    def missing(self) -> list[Missing]:
        drivers = [n for n, trail in self.trails.items() if n.is_driver and not trail.winner]
        return [
            Missing(
                row.name, row.kind, f"{messages.reason(self.resolver, trail)}; {self._who(need)}"
            )
            for need in self.wanting + drivers
            for trail in [self.trails[need]]
            for row in [trail.component]
        ]

    def _who(self, need: Need) -> str:
        if need.evidence == INDIRECT:
            user = next(one for one in self.trails if need in one.links)
            return f"{user.rows[0].name} needs it"
        if not need.users:
            return f"{self.name} asks for it"
        file = os.path.basename(need.users[0].file.path)
        return f"{file} {'may open' if need.evidence == HELD else 'needs'} it"

    def complaint(self, needs: list[Need]) -> tuple[str, str]:
        """What the largest binary lacks of `needs` and what is there instead; and the remedy."""
        users = (user for need in needs for user in need.users)
        user = max(users, key=lambda user: user.file.size, default=None)
        own = [need for need in needs if not user or user in need.users]
        vital = [need for need in own if user and need.rows[0] in user.linked] or own
        text = os.path.basename(user.file.path) if user else "it"
        text += f" needs {', '.join(self.trails[need].component.label for need in vital)}"
        text += f" for CUDA {self.major}" if self.major else ""
        wanted, order = self.resolver.wanted, self.resolver.order
        if wanted and self.major and self.major not in wanted.majors:
            return text, f"It has no build for {wanted.text!r}, which was set by {wanted.origin}"
        for override in filter(None, (order.overrides.get(need.rows[0].base) for need in vital)):
            return f"{text}, and {override.title} leads to none", "Correct it, or unset it"
        if order.manifest:
            return (
                f"{text}, which the manifest does not pin",
                f"Freeze again, with --for {self.name}",
            )
        if other := self.other_copy(vital):
            text += f", and the {other.component.name} that is installed is {other.path}"
            text += f", for CUDA {other.origin.majors[0]}" if len(other.origin.majors) == 1 else ""
        else:
            text += f", which {'is' if len(vital) == 1 else 'are'} not installed"
        # Another binary's lack of a product is mostly that of an optional part.
        mended = [need for need in needs if need in own or need.rows[0].package.in_toolkit]
        return text, remedy(self.resolver, [self.trails[need] for need in mended], self.major)

    def refusal(self) -> NotFoundError:
        tiers = self.trails[self.lacking[0]].tiers
        complaint, advice = self.complaint(self.wanting)
        error = NotFoundError(
            f"{self.name} cannot use CUDA: {complaint}.",
            f"Looked in: {'; '.join(messages.places(tier, limit=3) for tier in tiers)}.",
            advice,
        )
        error.major = self.major
        return error
