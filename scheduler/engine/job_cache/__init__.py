"""The unschedulable-job cache: a session looks only at those waiting jobs that it could start or tell anything new."""
