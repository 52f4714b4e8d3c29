"""The long-lived worker: watches, sessions, binds and the Lease. It imports no Django."""
