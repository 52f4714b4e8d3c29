"""The changes that remedies are made of, and which of them each reason suggests."""
