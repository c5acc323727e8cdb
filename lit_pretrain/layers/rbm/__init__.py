"""Restricted Boltzmann machines: their units, connectivity and mathematics."""
