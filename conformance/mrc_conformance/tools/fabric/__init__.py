"""`mrc fabric`: runs endpoints over a simulated fabric with faults, and judges each at its own ports.

`scenario_file` loads a `Scenario`, and `members` attaches a device to each of its endpoints. An `Experiment`
connects their QPs, posts the traffic, and moves frames through a `Network` of reference switches. An
`EndpointMonitor` gives each endpoint's frames to the judge. `figures`, `plots` and `account` make the report,
and `running` ties the steps together. See docs/fabric.md.
"""
