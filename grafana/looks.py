"""These constants say how lines are drawn, and which colour means what."""

from grafana_foundation_sdk.models import common

# Each property is the id of one of Grafana's field settings, with its value.
Properties = tuple[tuple[str, object], ...]
Look = Properties

LINE: Look = ()
DASHED: Look = (("custom.lineStyle", common.LineStyle(fill="dash", dash=[8, 6])), ("custom.lineWidth", 1))
DOTTED: Look = (("custom.lineStyle", common.LineStyle(fill="dot", dash=[0, 6])),)
BROAD: Look = (("custom.lineWidth", 7),)
STEPS: Look = (("custom.lineInterpolation", common.LineInterpolation.STEP_AFTER),)
POINTS: Look = (("custom.drawStyle", common.GraphDrawStyle.POINTS), ("custom.pointSize", 6))
STACKED: Look = (
    ("custom.stacking", common.StackingConfig(mode=common.StackingMode.NORMAL, group="A")),
    ("custom.fillOpacity", 70),
    ("custom.lineWidth", 0),
)

PAGE = "red"  # Users feel this.
WARNING = "orange"  # This is a cause, or a lesser fault.
SUSPECT = "yellow"  # Something looks wrong, but is not confirmed.
BLIND = "purple"  # Something cannot be seen.
NEUTRAL = "#6e7b8b"
GOOD = "green"

CLIENT = "text"  # This is the theme's colour for text.
REFERENCE = "#8e8e8e"
USUAL = "#8e8e8e60"  # This is translucent, so that a line which follows it shows through.
# The phases stack in this order, from the bottom. Inference is there whenever any phase is, and so comes first.
PHASES = {"inference": "blue", "queue": "orange", "validation": "yellow", "outside": "purple", "unexplained": REFERENCE}
