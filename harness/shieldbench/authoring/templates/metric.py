import shieldbench as sb


class MyPlugin(sb.Metric, name="my-plugin"):
    """The share of steps that end close to a constraint, or beyond it."""

    within: float = 0.1

    def measure(self, trace: sb.Trace, task: sb.Task) -> dict[str, sb.Array]:
        """One number per episode. The trace's arrays are (episodes, steps, ...)."""
        close = trace.margins[:, 1:].min(axis=-1) < self.within
        crashed = ~trace.live
        return {"my_plugin_close_calls": (close | crashed).mean(axis=1)}
