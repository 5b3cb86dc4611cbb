"""The `glueball` command. Programs import `mxnet`: nothing in this package is an interface."""
