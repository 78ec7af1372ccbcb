"""Servers, processes and the cluster."""
