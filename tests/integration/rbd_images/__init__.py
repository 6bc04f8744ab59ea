"""RBD images of a real cluster. This is a package, so that one cluster serves all its tests."""
