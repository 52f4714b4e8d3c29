"""The files and reports of `pumice replay`."""
