"""./dev bench: measures the daemon's footprint and speed, alone or against a peer."""
