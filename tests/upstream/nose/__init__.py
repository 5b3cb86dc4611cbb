"""The part of nose, which no longer installs, that MXNet's tests import."""
