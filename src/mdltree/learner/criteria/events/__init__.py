"""The criteria of event data. Survival is the Poisson criterion, with rescaled time as the exposure.

poisson_code  The kernels: split gain, leaf code length and dispersion
poisson       The statistics of counts with an exposure, and each node's rate
survival      The rescaling of time, and each node's relative hazard and Kaplan-Meier curve
"""
