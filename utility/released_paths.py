"""Where the modules of earlier releases have gone. Each still imports under its old path."""

from basic_model.support.module_aliases import redirect

_SUPPORT = ("errors", "extras", "files", "folder_lock", "garbage", "quiet_import")
_GRAPH = ("linear_uses", "norms", "ownership", "precision", "private_api", "randomness", "variables")
_EXECUTION = ("functions", "fused_dense", "ordering", "subgraph")
MOVED = {
    **{name: f"support.{name}" for name in _SUPPORT},
    **{name: f"configuration.{name}" for name in ("settings", "yaml_reader")},
    **{f"tf_utils.{name}": f"graph.{name}" for name in _GRAPH},
    **{f"tf_utils.{name}": f"execution.{name}" for name in _EXECUTION},
    "tf_utils.call_plan": "execution.plan",
    "tf_utils.fused_loop": "execution.xla_loop",
    "tf_utils.xla_products": "execution.xla_rewrites.products",
    "tf_utils.xla_rewrites": "execution.xla_rewrites",
    "tf_utils.flat": "optim.flat",
}


def install() -> None:
    redirect({f"utility.{old}": f"basic_model.{new}" for old, new in MOVED.items()})
