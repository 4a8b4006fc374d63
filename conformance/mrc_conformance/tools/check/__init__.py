"""`mrc check`: judges packet captures. See docs/captures.md.

`judging` reads the records in time order, and `routing` hands each to its `Conversation`: all that two hosts
exchange about one QPN. That decodes it (`frames`), decides whether it is as it was sent (`icrcs`), and gives
it to the `Flow` that it belongs to (`reuse`). A flow feeds a judge for each end, and counts each path's
traffic (`paths`). At the end, `proof` holds every suspicion against what the capture has shown of itself, and
`account` writes the report.
"""
