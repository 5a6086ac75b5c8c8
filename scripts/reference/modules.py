"""Each module's smoke checks and alerts, from its folder."""

from collections.abc import Iterator

from osdc.modules import registry
from osdc.modules.smoke import checks_in
from scripts.reference.markdown import table

ABOUT = """\
What each module adds to [`osdc smoke`](../verifying.md) and to [monitoring](../monitoring.md). Its
alerts are deployed only while it is enabled, and each carries a `description` that says what to do.
"""


def sections() -> Iterator[str]:
    smoke, monitoring = registry.parts("smoke.py"), registry.parts("monitoring.yaml")
    for module in (module.name for module in registry.built_in().values()):
        checks = [
            (f"`{check.__name__.replace('_', '-')}`", check.__doc__)
            for check in (checks_in(smoke[module]) if module in smoke else ())
        ]
        alerts = [
            (alert["alert"], alert["severity"], f"`{alert['expr'].strip()}`", alert["for"])
            for alert in monitoring.get(module, {}).get("alerts", ())
        ]
        if checks or alerts:
            yield f"## {module}\n"
        if checks:
            yield table(("Smoke check", "Wants"), checks)
        if alerts:
            yield table(("Alert", "Severity", "Fires when", "For"), alerts)


def page() -> str:
    return "\n".join([ABOUT, *sections()])
