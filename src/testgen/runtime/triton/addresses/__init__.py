"""Follows the addresses of a launch of any size, by running only its integers, for a few programs and trips."""
