"""The commands that ask a server over REST. They load no Django, numpy or engine, so that they start at once."""
