"""Runs cases and stories on test beds, under pytest, and gathers their results.

A `Run` owns the record and the report. Each test bed has a `Station`, which attaches the device, runs cases
on it and sends run events back. `collection` turns the cases into pytest's tests, and `workers` spreads them
over several stations. For each case, `attempts` plays the stimulus, `proof` repeats it if a finding rests on
the tester's own waits, and `evidence` builds the result.
"""
