"""The machinery beneath the algorithms: values, traces, the step and the loops."""
