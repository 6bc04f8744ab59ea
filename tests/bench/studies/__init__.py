"""The four studies of scaling and latency, on one machine, on two, or in the lab."""
