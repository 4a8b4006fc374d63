"""The cases: pytest tests that supply stimulus and name the requirements that it must exercise."""
