"""What is tested. Each topic of the specification has a folder, whose `SECTIONS` are those that it covers.

    rules.py     what MRC allows
    cases.py     the stimulus
    faults.py    changes to the reference that the rules must catch

`mrc requirements ID` names the folder of a requirement.
"""
