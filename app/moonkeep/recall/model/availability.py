"""Whether this installation can run the model."""

from importlib.util import find_spec

from moonkeep.common.i18n import tr


def get_unavailable_reason() -> str | None:
    """Return why the model cannot run here, or None if it can. Does not import onnxruntime."""
    if find_spec("onnxruntime"):
        return None
    return tr(
        "Recall by meaning needs the onnxruntime package, which is not installed: it has no build for "
        "Intel Macs. Recall uses keywords only."
    )
