"""What a plan does to the virtual machines that are attached."""

from ..wording import some
from .changes import Plan
from .kinds import vhost
from .scope import Scope
from .snapshot import Snapshot


def check(plan: Plan, actual: Snapshot, scope: Scope) -> None:
    """Adds to the plan's refusals and notes."""
    removed = {change.old.key: change.old for change in plan.removals if change.old}
    for old in (each for each in removed.values() if each.kind in vhost.KINDS):
        controller = actual.vhost_controllers.get(old.values["ctrlr"])
        if not controller or not controller["sessions"]:
            continue
        who = some([f"process {each['pid']}" for each in controller["sessions"]])
        if isinstance(old.kind, vhost.Controller):
            # The daemon refuses that, whatever the consent.
            plan.refusals.append(
                f"{old.key} must be removed for this{plan.motive(old)}, and {who} is attached to "
                "it; stop that guest, or unplug its device"
            )
        elif old.kind is vhost.TARGET and not (
            old.missing or vhost.SCSI.key(old.values) in removed
        ):
            plan.disturb(
                scope,
                note=f"removing {old.key} takes a disk from the guest in {who}",
                refusal=f"{old.key} must be removed for this{plan.motive(old)}, which would take "
                f"a disk from the guest in {who}; stop that first",
            )
