"""What `pumice doctor` looks at. One module for each part; none of them stores anything."""
