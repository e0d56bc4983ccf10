"""Which of PyTorch's public names a target has. This runs in the target's worker."""

from __future__ import annotations

from torchtwin_cases.runtime.adapter import Adapter, Unsupported


def missing_names(adapter: Adapter, names: dict[str, list[str]]) -> dict[str, list[str]]:
    def exists(namespace: str, name: str) -> bool:
        try:
            adapter.lookup(name if namespace == "torch" else f"{namespace}.{name}")
        except Unsupported:
            return False
        return True

    return {namespace: [name for name in own if not exists(namespace, name)] for namespace, own in names.items()}
