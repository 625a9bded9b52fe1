"""The recognisers of Hamilton's and Draper's papers, and their parts."""
