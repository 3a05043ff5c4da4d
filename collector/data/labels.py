"""The label names that a user cannot give to a target, because they already mean something."""

FLEET_LABEL = "watched_fleet"  # Every replica has this label, with the name of the entry that found it.
PLACE_LABELS = ("pod", "node")  # The rules add up an objective across these, and split it by a user's other labels.
OUR_LABELS = frozenset(
    {
        *("target", "probe", "mode", "step", "route", "tenant", "outcome", "phase", "source", "kind"),
        *("condition", "server", "model", "version", "result", "reason", "objective", "le"),
        *("alert", "severity", "cause", "evidence", "advice", "gpu_index", "incident_url", "server_url"),
    }
)
_LABELS_OF_THE_RULES = frozenset({FLEET_LABEL, "served_model", "window"})
_LABELS_OF_PROMETHEUS = frozenset({"job", "instance", "quantile", "alertname", "alertstate"})
RESERVED_LABELS = OUR_LABELS | _LABELS_OF_THE_RULES | _LABELS_OF_PROMETHEUS
