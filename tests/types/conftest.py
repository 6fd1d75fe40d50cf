collect_ignore = ["usage.py"]  # a script, which --doctest-modules would run on importing it
