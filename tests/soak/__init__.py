"""./dev soak: verified I/O while all that can change or fail does so."""
