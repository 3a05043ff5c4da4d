"""Why a symptom began, one cause a file. `table.py` has their order. A cause never decides whether someone is paged."""
