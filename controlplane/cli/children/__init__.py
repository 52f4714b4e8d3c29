"""The other processes that a command starts, so that questions to the engine hold up neither pages nor binds."""
