"""Real network interfaces, for the tester and for the live agent."""
