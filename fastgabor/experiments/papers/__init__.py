"""The experiments of Hamilton and of Draper, for `fastgabor reproduce`."""
