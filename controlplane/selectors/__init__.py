"""The only read path. Each selector takes the `actor` and gives only what they may see."""
