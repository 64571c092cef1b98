"""Decides what may be seen of a datasource: by any query (`visibility.py`), and by a model (`privacy.py`)."""
