"""`Recognizer`, which learns by kernel ridge regression, and its parts."""
