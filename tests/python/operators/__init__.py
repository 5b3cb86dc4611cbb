"""Every operator's test rows, and the one harness that runs them."""
