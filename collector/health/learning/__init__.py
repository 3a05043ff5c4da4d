"""Learn how long something usually takes at each load, and add up the evidence that it now takes longer."""
