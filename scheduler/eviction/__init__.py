"""Making room by evicting: who may go, who is cheapest, and who can stay after all."""
