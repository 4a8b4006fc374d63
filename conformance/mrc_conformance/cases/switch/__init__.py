"""Cases for a switch. Each runs once for every part of its configuration that suits it."""
