"""Generated data pipelines whose truth is known, which hold `verify` to its promise.

The bar is no false all-clear, no false alarm, no wrong count, and at least 95% of the questions decided.

    python -m tests.pipelines --count 300            # Print each disagreement, and then the tallies.
    python -m tests.pipelines --only 17 --keep out   # One of them, left in out/0-17/ to be read or run by hand.

`make test` runs twelve. The modules, in the order in which a pipeline goes through them:

    pipeline.py    the dimensions of a pipeline
    faults.py      what can be planted, where, and which checks must then fail
    drawing.py     from a seed and a number to a pipeline
    writing.py     from a pipeline to its data and its factory, by way of templates/
    counting.py    the same factory on data that is nothing but ids, counted without loadaudit
    truth.py       what each check owes a pipeline, and whether the count bears that out
    verifying.py   loadaudit's JSON report on a factory
    scoring.py     the report held against the truth
    trial.py       all of these for one pipeline
"""
