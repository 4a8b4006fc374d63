"""The tester as a responder, and as the network between it and a requestor.

A case drives a `ResponderPeer`. Behind it, a `TesterResponder` holds or answers the device's packets, its
`Inbox` builds the feedback, and its `Impairments` say what the network loses, trims or marks. A
`ConnectionGroup` serves all of a case's connections together.
"""
