"""The rules that hold even while admission is down."""
