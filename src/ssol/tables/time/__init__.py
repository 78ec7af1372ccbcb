"""Stamps to a grid."""
