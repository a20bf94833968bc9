"""The labels of a sync preview, shared by the CLI and the panel."""

from moonkeep.api.methods.sync import SyncPreview
from moonkeep.common.i18n import tr


def format_preview_counts(preview: SyncPreview) -> dict[str, str]:
    """Return the nonzero counts of `preview`, by label."""
    counts = {
        tr("New here"): preview["added"],
        tr("Updated here"): preview["updated"],
        tr("Rewritten on both sides"): preview["conflicts"],
        tr("Erased here for good"): preview["erased"],
        tr("Sent from here"): preview["sent"],
        tr("Kept on this machine"): preview["kept_local"],
    }
    return {label: f"{count:,}" for label, count in counts.items() if count}
