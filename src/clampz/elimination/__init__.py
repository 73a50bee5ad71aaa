"""Exact elimination, mini-buckets and peeling, on one set of table kernels."""
