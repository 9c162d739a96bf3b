"""Test beds and stand-ins for the outside world."""
