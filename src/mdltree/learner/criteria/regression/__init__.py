"""The criterion for a numeric target.

`quantiles` summarizes the target, `target_encoder` quantizes it, and `normal_code` holds the kernels.
`summaries` measures each leaf in the target's units, and `leaves` derives its prediction and interval.
`sentinels` recognizes values such as -999. `criterion` combines them.
"""
