"""How lines are drawn, and which colour means what."""

from grafana_foundation_sdk.models import common

Properties = tuple[tuple[str, object], ...]
Look = Properties

LINE: Look = ()
DASHED: Look = (("custom.lineStyle", common.LineStyle(fill="dash", dash=[8, 6])), ("custom.lineWidth", 1))
DOTTED: Look = (("custom.lineStyle", common.LineStyle(fill="dot", dash=[0, 6])),)
STEPS: Look = (("custom.lineInterpolation", common.LineInterpolation.STEP_AFTER),)
POINTS: Look = (("custom.drawStyle", common.GraphDrawStyle.POINTS), ("custom.pointSize", 6))
STACKED: Look = (
    ("custom.stacking", common.StackingConfig(mode=common.StackingMode.NORMAL, group="A")),
    ("custom.fillOpacity", 70),
    ("custom.lineWidth", 0),
)

CLIENT, REFERENCE = "text", "#8e8e8e"
PHASES = {"inference": "blue", "queue": "orange", "validation": "yellow", "outside": "purple", "unexplained": REFERENCE}
"""From the bottom of a stack up. Inference is there whenever any phase is, and so comes first."""
