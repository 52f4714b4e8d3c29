"""Who changed what, with the values before and after."""
