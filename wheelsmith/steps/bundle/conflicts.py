"""Refuses requirements that no installer could meet together with those of the providers that they ask for."""

from collections.abc import Iterator
from itertools import combinations

from packaging.requirements import Requirement

from wheelsmith.errors import OptionError
from wheelsmith.platforms.markers import unconditional
from wheelsmith.resolve.frameworks import Framework
from wheelsmith.resolve.providers import Provider
from wheelsmith.resolve.suppliers import Suppliers
from wheelsmith.vendors.releases import requirement_on, specifier_for
from wheelsmith.wheel import requirements
from wheelsmith.wheel.draft import Draft
from wheelsmith.wheel.name import canonical


def ensure_no_conflict(draft: Draft, suppliers: Suppliers) -> None:
    own = unconditional(draft.metadata.values(requirements.FIELD), draft.name.tags)
    demands = {"it": own}
    for provider in (*suppliers.choices.providers, *suppliers.vendor_wheels):
        if any(_pins(requirement, provider) for requirement in own):
            demands[str(provider)] = provider.requirements(draft.name.tags)
    for framework in suppliers.frameworks:
        if framework.provider:
            _ensure_admitted(framework.provider, own)
            demands.setdefault(str(framework.provider), []).extend(_on_vendors(framework, suppliers))
    for (who, ours), (other, theirs) in combinations(demands.items(), 2):
        if pair := requirements.conflict(ours, theirs):
            first, second = (f"`{one.name}{one.specifier}`" for one in pair)
            raise OptionError(
                f"no installer could resolve it: {who} requires {first}, and {other} requires {second}",
                hint="Build with versions that go together and pass only those, or use `--mode copy`",
            )


def _pins(requirement: Requirement, provider: Provider) -> bool:
    is_exact = any(clause.operator == "==" and "*" not in clause.version for clause in requirement.specifier)
    is_named = canonical(requirement.name) == canonical(provider.name)
    return is_exact and is_named and provider.version is not None and provider.version in requirement.specifier


def _ensure_admitted(provider: Provider, own: list[Requirement]) -> None:
    named = [one for one in own if canonical(one.name) == canonical(provider.name)]
    if named and provider.version and not any(provider.version in one.specifier for one in named):
        raise OptionError(
            f"it requires `{named[0]}`, so users would not get the given {provider}",
            hint=f"Pass the {provider.name} that it was built against, or mend the requirement with `--requires`",
        )


def _on_vendors(framework: Framework, suppliers: Suppliers) -> Iterator[Requirement]:
    """What a framework requires of vendors' wheels, also by way of a metapackage."""
    for stack in suppliers.stacks.all:
        release = framework.release_of(stack)
        for component in stack.components if release else ():
            assert release
            required = requirement_on(component, [release.major], framework.requirements)
            if required and canonical(required.name) == stack.metapackage:
                yield Requirement(f"{component.distribution(release.major)}{specifier_for(component, release, '')}")
            elif required:
                yield required
