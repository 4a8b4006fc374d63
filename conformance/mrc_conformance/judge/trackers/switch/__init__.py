"""Follows each frame through a switch."""
