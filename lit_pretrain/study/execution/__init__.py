"""Runs the jobs in workers, and stores each finished stage."""
