"""The network: which HyperNodes are sound, which nodes they hold, and where a gang may go."""
