"""Generated stories: Hypothesis chooses the steps, the tester plays them, and the rules judge.

A story is a random sequence of steps, such as posting a write or losing a packet. `against_responder` and
`against_requestor` define the steps. `steering` aims each story at a bin of the coverage model, and `writing`
has the state machine that takes its steps on the device. For each new finding, a `Reproducer` checks that it
repeats, and has Hypothesis shrink the story. `StoryRunner` joins all this to a station.
"""
