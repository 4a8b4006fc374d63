"""The results of a run, and the forms in which they are shown.

A run gathers case results in a `Record`. `document` turns that into report.json, with verdicts from
`results`, an exit status from `gate` and likely causes from `causes`. `terminal`, `markdown`, `junit` and
`page` render that one document, and `output` writes the files.
"""
