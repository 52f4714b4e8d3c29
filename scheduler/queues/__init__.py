"""Who may use which queue. The engine, admission and the controllers all ask here."""
