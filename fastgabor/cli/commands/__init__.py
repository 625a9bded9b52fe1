"""One module for each command. They import heavy libraries only in `run`, so help is quick."""
