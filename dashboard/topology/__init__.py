"""The topology map: what is in view, in how much detail, in which colours, and as which shapes."""
