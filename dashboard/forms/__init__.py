"""Forms and filters. They only parse: the rules are the services'."""
