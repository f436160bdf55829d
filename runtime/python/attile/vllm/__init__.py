"""Attile as vLLM's attention back end: `vllm serve MODEL --attention-backend CUSTOM`."""

RELEASE = "0.26"
"""The interface of back ends changes from one release of vLLM to the next."""


def register() -> None:
    """vLLM calls this in each of its processes. It imports the back end only if that is chosen."""
    from vllm.v1.attention.backends.registry import AttentionBackendEnum, register_backend

    # There is one name for all plug-ins, and installing Attile must not take it from another.
    if not AttentionBackendEnum.CUSTOM.is_overridden():
        register_backend(AttentionBackendEnum.CUSTOM, "attile.vllm.backend.AttileBackend")
