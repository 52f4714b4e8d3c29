"""Dynamic resource allocation: devices that pods get through ResourceClaims."""
