"""Generated stories: Hypothesis writes them, the tester plays them, and the rules judge.

A story is a random sequence of steps, such as posting a write or losing a packet. `writing` generates
stories, and `against_responder` and `against_requestor` define the steps. `StoryRunner` plays them on a
station. For each new finding, a `Reproducer` checks that it repeats, and shrinks the story that shows it.
"""
