"""Generated stories: Hypothesis writes them, the tester plays them, and the rules judge."""
