"""The nearest-subspace matcher: route a query to a cluster, project it, find the nearest code."""
