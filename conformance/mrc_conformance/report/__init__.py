"""The results of a run, and the forms in which they are shown.

A run gathers case results in a `Record`. `document` turns that into a `model.Report`, with verdicts from
`results`, an exit status from `gate` and likely causes from `causes`. That is report.json. `terminal`,
`markdown`, `junit` and `page` render it, and `output` writes the files.
"""
