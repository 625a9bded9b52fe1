"""Tables with a row for each labelled region."""
