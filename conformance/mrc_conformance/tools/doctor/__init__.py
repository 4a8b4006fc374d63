"""`mrc doctor`: checks a test bed step by step, and judges no requirement."""
